#include "text/parse_expr.h"

#include "base/parse_number.h"
#include "kernel/intrinsics.h"
#include "kernel/ptx.h"
#include "kernel/tiles.h"

namespace lissom::text {
namespace {

using kernel::Expr;

constexpr Range kLanes = {1, 4096};
// Values are walked by recursion, and those that a block names can form one chain.
constexpr int kDeepestValue = 1000;

// "f32" or "f16x8".
std::optional<kernel::Type> find_type(std::string_view word) {
  const size_t split = word.find('x');
  const std::optional<DType> dtype = parse_dtype(word.substr(0, split));
  if (!dtype) return {};
  if (split == std::string_view::npos) return kernel::Type{*dtype};
  const int lanes = parse_number<int>(word.substr(split + 1)).value_or(0);
  if (lanes < kLanes.min || lanes > kLanes.max) return {};
  return kernel::Type{*dtype, lanes};
}

kernel::Type parse_type(Tokens& tokens) { return parse_word(tokens, find_type, "a type"); }
int parse_lanes(Tokens& tokens) { return static_cast<int>(parse_integer(tokens, kLanes)); }
kernel::Reducer parse_reducer(Tokens& tokens) {
  return parse_word(tokens, kernel::parse_reducer, "a reducer");
}

template <class T>
T in_angles(Tokens& tokens, T (*parse)(Tokens&)) {
  tokens.expect("<");
  const T value = parse(tokens);
  tokens.expect(">");
  return value;
}

}  // namespace

Expr ExprParser::expr() {
  const Tokens::Nesting nesting(tokens_);
  return tokens_.blame(tokens_.peek(), [&] {
    Expr value = any_expr();
    limit_depth(value);
    return value;
  });
}

Expr ExprParser::any_expr() {
  if (tokens_.accept("%")) return values_.get(value_name());
  if (tokens_.accept("&")) return address();
  if (tokens_.accept("@")) return intrinsic();
  if (!tokens_.peek(1).is("[")) return call(tokens_.expect(TokenKind::Word, "a value"));
  const Access from = access();
  return kernel::load(from.buffer, from.indices, from.lanes.value_or(1), from.guard, from.count);
}

void ExprParser::limit_depth(const Expr& node) {
  if (node->operands.empty() || depths_.contains(node.get())) return;
  int depth = 0;
  for (const Expr& operand : node->operands) {
    limit_depth(operand);  // A splat that the text did not spell is new.
    if (!operand->operands.empty()) depth = std::max(depth, depths_.at(operand.get()).second);
  }
  if (depth == kDeepestValue) fail("a value is more than {} operations deep", kDeepestValue);
  depths_[node.get()] = {node, depth + 1};
}

const Token& ExprParser::value_name() {
  if (tokens_.peek().kind == TokenKind::Number) return tokens_.next();
  return tokens_.expect(TokenKind::Word, "a name");
}

Access ExprParser::access() {
  Access access{.buffer = buffers_.get(tokens_.expect(TokenKind::Word, "the name of a buffer"))};
  tokens_.expect("[");
  while (!tokens_.peek().is("]") && !tokens_.accept(";")) {
    if (!access.indices.empty() && !tokens_.accept(",")) tokens_.fail_expected("',', ';' or ']'");
    access.indices.push_back(dims_.dim());
  }
  Names<bool> given(tokens_, "value for the option");
  tokens_.list_until("]", [&] {
    given.add(tokens_.peek(), true);
    if (tokens_.accept_option("lanes")) {
      access.lanes = parse_lanes(tokens_);
    } else if (tokens_.accept_option("count")) {
      access.count = dims_.dim();
    } else if (tokens_.accept_option("if")) {
      access.guard = dims_.dim();
    } else {
      tokens_.fail_expected("'lanes=', 'count=' or 'if='");
    }
  });
  return access;
}

Expr ExprParser::address() {
  const kernel::Buffer buffer =
      buffers_.get(tokens_.expect(TokenKind::Word, "the name of a buffer"));
  return kernel::address(buffer, dims_.list());
}

Expr ExprParser::intrinsic() {
  const Token& name = tokens_.expect(TokenKind::Word, "the name of an intrinsic");
  if (name.is("ptx")) return inline_ptx();
  if (name.is("reduce")) {
    tokens_.expect("<");
    const kernel::Reducer reducer = parse_reducer(tokens_);
    std::vector<int> shape;
    while (tokens_.accept(",")) shape.push_back(parse_int(tokens_));
    tokens_.expect(">");
    return kernel::reduce_tile(reducer, operands(), shape);
  }
  const std::vector<int> numbers = tokens_.peek().is("<") ? immediates() : std::vector<int>{};
  return kernel::intrinsic(name.text, operands(), numbers);
}

Expr ExprParser::inline_ptx() {
  const auto type =
      tokens_.peek().is("<") ? std::optional(in_angles(tokens_, parse_type)) : std::nullopt;
  tokens_.expect("(");
  std::string code = tokens_.expect(TokenKind::String, "PTX in quotes").text;
  while (tokens_.peek().kind == TokenKind::String) code += " " + tokens_.next().text;
  if (!tokens_.peek().is(")")) tokens_.expect(",");
  return kernel::inline_ptx(std::move(code), operands_until_close(), type);
}

Expr ExprParser::constant(kernel::Type type) {
  tokens_.expect("(");
  const Tensor scalar = parse_element(tokens_, type.dtype);
  tokens_.expect(")");
  return is_float(type.dtype) ? kernel::constant(type, scalar.get_float(0))
                              : kernel::integer(type, scalar.get_int(0));
}

Expr ExprParser::call(const Token& name) {
  if (const auto type = find_type(name.text)) return constant(*type);
  if (const auto function = kernel::parse_function(name.text)) {
    return kernel::apply(*function, operands(arity(*function)));
  }
  if (name.is("cast")) {
    const DType dtype = in_angles(tokens_, parse_element_type);
    return kernel::cast(operands(1)[0], dtype);
  }
  if (name.is("bitcast")) {
    const kernel::Type type = in_angles(tokens_, parse_type);
    return kernel::bitcast(operands(1)[0], type);
  }
  if (name.is("splat")) {
    const int lanes = in_angles(tokens_, parse_lanes);
    return kernel::splat(operands(1)[0], lanes);
  }
  if (name.is("shuffle")) {
    const std::vector<int> picks = immediates();
    return kernel::shuffle(operands(), picks);
  }
  return binding_call(name);
}

// The calls whose first arguments are symbolic integers.
Expr ExprParser::binding_call(const Token& name) {
  if (name.is("size")) {
    const DType dtype = in_angles(tokens_, parse_element_type);
    return kernel::size(only_dim(")"), dtype);
  }
  if (name.is("reduce")) {
    const kernel::Reducer reducer = in_angles(tokens_, parse_reducer);
    tokens_.expect("(");
    const Shape over = dims_.list_until(";");
    return kernel::reduce(reducer, over, operands_until_close());
  }
  if (!name.is("choose") && !name.is("lookup")) fail("there is no function named {}", name.text);
  const Dim first = only_dim(";");
  const std::vector<Expr> pair = operands_until_close(2);
  return name.is("choose") ? kernel::choose(first, pair[0], pair[1])
                           : kernel::lookup(first, pair[0], pair[1]);
}

Dim ExprParser::only_dim(std::string_view close) {
  tokens_.expect("(");
  Dim dim = dims_.dim();
  tokens_.expect(close);
  return dim;
}

std::vector<int> ExprParser::immediates() {
  std::vector<int> numbers;
  tokens_.expect("<");
  tokens_.list_until(">", [&] { numbers.push_back(parse_int(tokens_)); });
  return numbers;
}

std::vector<Expr> ExprParser::operands_until_close(std::optional<size_t> count) {
  std::vector<Expr> values;
  tokens_.list_until(")", [&] { values.push_back(expr()); });
  if (count && values.size() != *count) {
    fail("the number of operands must be {}, not {}", *count, values.size());
  }
  return values;
}

std::vector<Expr> ExprParser::operands(std::optional<size_t> count) {
  tokens_.expect("(");
  return operands_until_close(count);
}

}  // namespace lissom::text
