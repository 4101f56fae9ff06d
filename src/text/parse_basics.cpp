#include "text/parse_basics.h"

#include <cmath>
#include <cstring>

#include "base/parse_number.h"
#include "dim/analysis.h"

namespace lissom::text {
namespace {

// A number, "inf" or "nan", with its sign.
std::string signed_text(Tokens& tokens) {
  const std::string sign = tokens.accept("-") ? "-" : "";
  if (tokens.peek().is("inf") || tokens.peek().is("nan")) return sign + tokens.next().text;
  return sign + tokens.expect(TokenKind::Number, "a number").text;
}

bool set_bits(Tensor& scalar, std::optional<uint64_t> bits) {
  const int width = size_of(scalar.dtype());
  if (!bits || (width < 8 && *bits >> (8 * width) != 0)) return false;
  std::memcpy(scalar.mutable_data(), &*bits, width);
  return true;
}

// Fails if the text is no number that the scalar's type holds.
bool set_number(Tensor& scalar, std::string_view text) {
  const DType dtype = scalar.dtype();
  if (text.starts_with("0x")) return set_bits(scalar, parse_number<uint64_t>(text.substr(2), 16));
  if (dtype == DType::U64) return set_bits(scalar, parse_number<uint64_t>(text));
  if (!is_float(dtype)) {
    const std::optional<int64_t> number = parse_number<int64_t>(text);
    if (number) scalar.set_int(0, *number);
    return number == scalar.get_int(0);
  }
  const std::optional<double> number = dtype == DType::F64
                                           ? parse_number<double>(text)
                                           : std::optional<double>(parse_number<float>(text));
  if (number) scalar.set_float(0, *number);
  return number && std::isinf(*number) == std::isinf(scalar.get_float(0));
}

std::optional<AtomKind> find_function(std::string_view name) {
  if (name == "min") return AtomKind::Min;
  if (name == "max") return AtomKind::Max;
  if (name == "broadcast") return AtomKind::Broadcast;
  return {};
}

}  // namespace

int64_t parse_integer(Tokens& tokens, Range range) {
  const Token& start = tokens.peek();
  const int64_t number = parse_element(tokens, DType::I64).get_int(0);
  if (number < range.min) tokens.fail_at(start, str("{} is less than {}", number, range.min));
  if (number > range.max) tokens.fail_at(start, str("{} is more than {}", number, range.max));
  return number;
}

int parse_int(Tokens& tokens, int least) {
  return static_cast<int>(parse_integer(tokens, {least, std::numeric_limits<int>::max()}));
}

std::optional<MemoryScope> find_memory_scope(std::string_view word) {
  for (const MemoryScope scope : {MemoryScope::Buffer, MemoryScope::Texture}) {
    if (word == to_string(scope)) return scope;
  }
  return std::nullopt;
}

MemoryScope parse_memory_scope(Tokens& tokens) {
  if (!tokens.accept("in")) return MemoryScope::Buffer;
  return parse_word(tokens, find_memory_scope, "buffer or texture");
}

DType parse_element_type(Tokens& tokens) {
  return parse_word(tokens, parse_dtype, "an element type");
}

Tensor parse_element(Tokens& tokens, DType dtype) {
  Tensor scalar(dtype, {});
  const Token& start = tokens.peek();
  if (dtype == DType::Bool) {
    if (!start.is("true") && !start.is("false")) tokens.fail_expected("'true' or 'false'");
    scalar.set_int(0, tokens.next().is("true") ? 1 : 0);
  } else if (const std::string text = signed_text(tokens); !set_number(scalar, text)) {
    tokens.fail_at(start, str("{} is not a number of type {}", text, dtype));
  }
  return scalar;
}

Dim DimParser::dim() {
  return tokens_.blame(tokens_.peek(), [&] {
    Dim left = sum();
    if (tokens_.accept("<")) return less(left, sum());
    if (tokens_.accept("<=")) return less_equal(left, sum());
    if (tokens_.accept(">")) return less(sum(), left);
    if (tokens_.accept(">=")) return less_equal(sum(), left);
    if (tokens_.accept("==")) return equal(left, sum());
    if (tokens_.accept("!=")) return 1 - equal(left, sum());
    return left;
  });
}

Dim DimParser::sum() {
  Dim total = term();
  while (tokens_.peek().is("+") || tokens_.peek().is("-")) {
    // A lone number is read with its minus sign, since the least one has no positive twin.
    const bool is_lone = tokens_.peek(1).kind == TokenKind::Number && !tokens_.peek(2).is("*") &&
                         !tokens_.peek(2).is("//") && !tokens_.peek(2).is("%");
    const bool subtracts = !is_lone && tokens_.accept("-");
    if (!subtracts) tokens_.accept("+");
    total = subtracts ? total - term() : total + term();
  }
  return total;
}

Dim DimParser::term() {
  Tokens::Nesting nesting(tokens_);
  Dim value = factor();
  for (;; nesting.deepen()) {
    if (tokens_.accept("*")) {
      value *= factor();
    } else if (tokens_.accept("//")) {
      value = value / divisor();
    } else if (tokens_.accept("%")) {
      value = value % divisor();
    } else {
      return value;
    }
  }
}

Dim DimParser::divisor() {
  const Token& start = tokens_.peek();
  Dim value = factor();
  if (value == 0) tokens_.fail_at(start, "a size is divided by zero");
  return value;
}

Dim DimParser::factor() {
  const Token& start = tokens_.peek();
  if (tokens_.peek(start.is("-") ? 1 : 0).kind == TokenKind::Number) return parse_integer(tokens_);
  if (tokens_.accept("-")) {
    const Tokens::Nesting nesting(tokens_);
    return -factor();
  }
  if (start.kind == TokenKind::Word && tokens_.peek(1).is("(")) return call();
  if (!tokens_.accept("(")) return symbols_.get(tokens_.expect_name("a size"));
  Dim inner = dim();
  tokens_.expect(")");
  return inner;
}

Dim DimParser::call() {
  const AtomKind kind = parse_word(tokens_, find_function, "min, max or broadcast");
  tokens_.expect("(");
  const Dim left = dim();
  tokens_.expect(",");
  const Dim right = dim();
  tokens_.expect(")");
  return apply(kind, left, right);
}

Shape DimParser::list_until(std::string_view close) {
  Shape dims;
  tokens_.list_until(close, [&] { dims.push_back(dim()); });
  return dims;
}

Shape DimParser::list() {
  tokens_.expect("[");
  return list_until("]");
}

Range DimParser::range() {
  Range range;
  tokens_.expect("[");
  if (tokens_.peek(1).is("inf") && tokens_.accept("-")) {
    tokens_.next();
  } else {
    range.min = parse_integer(tokens_);
  }
  tokens_.expect(",");
  if (!tokens_.accept("inf")) range.max = parse_integer(tokens_, range);
  tokens_.expect("]");
  return range;
}

Dim DimParser::declare_symbol() {
  if (tokens_.peek(1).is("<")) return declare_index();
  const Token& name = tokens_.expect_name("the name of a symbol");
  return symbols_.add(name, Dim::symbol(name.text, tokens_.accept("in") ? range() : kSizeRange));
}

Dim DimParser::declare_index() {
  const Token& name = tokens_.expect_name("the name of an index");
  tokens_.expect("<");
  const Dim extent = dim();
  // An index holds its extent, which is walked by recursion.
  constexpr int kDeepestIndex = 12;
  int depth = 1;
  for (const Dim& symbol : symbols_in(extent)) {
    if (symbol.is_index()) depth = std::max(depth, index_depths_[symbol.name()] + 1);
  }
  if (depth > kDeepestIndex) {
    tokens_.fail_at(name,
                    str("at most {} indices can each be in the extent of the next", kDeepestIndex));
  }
  index_depths_[name.text] = depth;
  return symbols_.add(name, Dim::index(name.text, extent));
}

Shape DimParser::declare_indices() {
  Shape indices = {declare_index()};
  while (tokens_.accept(",")) indices.push_back(declare_index());
  return indices;
}

}  // namespace lissom::text
