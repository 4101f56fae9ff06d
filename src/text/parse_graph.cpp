#include <algorithm>
#include <cstring>

#include "base/words.h"
#include "dim/divisors.h"
#include "graph/builder.h"
#include "graph/call_conditions.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/host.h"
#include "graph/ops/invoke.h"
#include "graph/ops/kernel_call.h"
#include "graph/ops/sources.h"
#include "graph/ops/views.h"
#include "text/parse.h"
#include "text/parse_basics.h"
#include "text/spelling.h"

namespace lissom::text {
namespace {

using graph::Op;
using graph::Value;

// A device or a scope that is left out is not held against the type.
bool agrees(const graph::Type& written, const graph::Type& computed) {
  return written.dtype == computed.dtype && written.shape == computed.shape &&
         written.form == computed.form && (!written.device || written.device == computed.device) &&
         (written.scope == MemoryScope::Buffer || written.scope == computed.scope);
}

class GraphParser {
 public:
  // A region has the purity of the graph around it.
  GraphParser(Tokens& tokens, Surroundings& module, DimParser& dims, graph::Purity purity,
              bool is_region)
      : tokens_(tokens),
        module_(module),
        dims_(dims),
        purity_(purity),
        is_region_(is_region),
        values_(tokens, "value"),
        build_(tokens.peek().is("(") ? "main" : tokens.expect_name("a name or '('").text) {}

  graph::Function parse() && {
    tokens_.expect("(");
    tokens_.list_until(")", [&] { input(); });
    tokens_.expect("{");
    tokens_.skip_line_end();
    while (!tokens_.peek().is("return")) statement();
    const Token& end = tokens_.next();
    std::vector<graph::Output> named = outputs();
    tokens_.end_statement();
    tokens_.expect("}");
    return tokens_.blame(end, [&] { return std::move(build_).finish(std::move(named)); });
  }

 private:
  // Its text is spelled in full, since %3 and %"3" are different values.
  Token value_name() {
    Token name = tokens_.peek();
    tokens_.expect("%");
    const bool is_number = tokens_.peek().kind == TokenKind::Number;
    name.text += is_number ? tokens_.next().text : spell_name(tokens_.expect_name("a name").text);
    return name;
  }

  void input() {
    const Token& start = tokens_.peek();
    const std::string label = tokens_.peek(1).text;
    const Token name = value_name();
    tokens_.expect(":");
    const bool has_default = tokens_.accept("default");
    Shape declared;
    const graph::Type given = type(is_region_ ? nullptr : &declared);
    if (given.scope != MemoryScope::Buffer) tokens_.fail_at(name, "an input cannot be a texture");
    const graph::Input input{label,      given.dtype, given.shape,
                             given.form, has_default, given.device};
    const Value value = add(input, {}, start, "", false).result();
    module_.places[value.node] = &start;
    values_.add(name, value);
  }

  // With `declared`, a size may be a new symbol, which is added to it.
  graph::Type type(Shape* declared = nullptr) {
    if (tokens_.accept("any")) return {.form = kAnyForm};
    graph::Type type;
    type.form.is_optional = tokens_.accept("optional");
    type.form.is_empty = tokens_.accept("empty");
    type.form.is_sequence = tokens_.accept("sequence");
    if (type.form.is_empty && !type.form.is_sequence) tokens_.fail_expected("'sequence'");
    type.dtype = parse_element_type(tokens_);
    tokens_.expect("[");
    type.form.has_rank = !tokens_.accept("...");
    if (!type.form.has_rank && !tokens_.peek().is("]")) tokens_.fail_expected("']'");
    tokens_.list_until("]", [&] { type.shape.push_back(size(declared)); });
    if (type.form.is_tensor()) type.scope = parse_memory_scope(tokens_);
    if (type.form.is_tensor() && tokens_.accept("on")) read(type.device);
    return type;
  }

  Dim size(Shape* declared) {
    if (tokens_.accept("?")) return kUnknownSize;
    const Token& start = tokens_.peek();
    const bool is_name = start.kind == TokenKind::String ||
                         (start.kind == TokenKind::Word && !tokens_.peek(1).is("("));
    if (declared != nullptr && is_name && !dims_.symbols().has(start)) {
      return declared->emplace_back(dims_.declare_symbol());
    }
    Dim known = dims_.dim();
    if (known == kUnknownSize) tokens_.fail_at(start, "a size cannot be -1; an unknown one is ?");
    return known;
  }

  std::vector<graph::Output> outputs() {
    std::vector<graph::Output> named;
    if (tokens_.peek().kind == TokenKind::EndOfLine || tokens_.peek().is("}")) return named;
    do {
      std::string name = tokens_.peek(1).text;
      if (!tokens_.peek().is("%")) {
        name = tokens_.expect_name("an output").text;
        tokens_.expect("=");
      }
      named.push_back({std::move(name), values_.get(value_name())});
    } while (tokens_.accept(","));
    return named;
  }

  void statement() {
    std::vector<Token> names;
    if (tokens_.peek().is("%")) {
      do {
        names.push_back(value_name());
      } while (tokens_.accept(","));
      tokens_.expect("=");
    }
    const Token& start = tokens_.peek();
    if (names.size() == 1 && start.is("%")) {
      values_.add(names[0], values_.get(value_name()));
      return tokens_.end_statement();
    }
    std::vector<Value> operands;
    const size_t symbols = dims_.symbols().size();
    Op op = parse_dtype(start.text) ? graph::Constant{tensor(), parse_memory_scope(tokens_)}
                                    : operation(operands);
    if (regions_of(op) != nullptr) dims_.symbols().keep(symbols);
    const Token& colon = tokens_.peek();
    const std::vector<graph::Type> written =
        op.as<graph::MatchCast>() != nullptr ? target_of_cast(op) : written_types();
    const bool checks_divisors = !tokens_.accept("unchecked");
    const std::string origin =
        tokens_.accept("from") ? tokens_.expect(TokenKind::String, "a string").text : "";
    tokens_.end_statement();

    const graph::Node& node = add(op, operands, start, origin, checks_divisors);
    module_.places[&node] = &start;
    if (purity_ == graph::Purity::Pure && node.op.has_effect()) {
      tokens_.fail_at(start, str("this {} is impure, so the graph must be marked 'impure' or "
                                 "'force_pure'",
                                 spelling(node.op)));
    }
    if (names.size() != node.results.size()) {
      tokens_.fail_at(
          start, str("the number of results is {}, not {}", node.results.size(), names.size()));
    }
    if (!written.empty() && !std::ranges::equal(written, node.results, agrees)) {
      tokens_.fail_at(colon, str("the type is {}, not {}", join(node.results), join(written)));
    }
    for (int i = 0; i < names.size(); ++i) values_.add(names[i], node.result(i));
  }

  // A statement goes by its place in the text, unless it has an origin.
  const graph::Node& add(const Op& op, const std::vector<Value>& operands, const Token& start,
                         const std::string& origin, bool checks_divisors) {
    const std::string place = tokens_.place_of(start);
    build_.set_origin(origin.empty() ? place : origin);
    try {
      // A cast may divide by a symbol that it declares.
      const bool binds_first = op.as<graph::Narrow>() != nullptr && !symbols_bound_by(op).empty();
      if (checks_divisors && !binds_first) check_divisors(op);
      const graph::Node& node = build_.add(op, operands);
      if (checks_divisors && binds_first) check_divisors(op);
      return node;
    } catch (const Error& error) {
      if (std::string_view(error.what()).starts_with(place)) throw LocatedError(error.what());
      tokens_.fail_at(start, error.what());
    }
  }

  void check_divisors(const Op& op) {
    for (const Dim& divisor : doubtful_divisors(sizes_in(op))) {
      const graph::Check check = graph::divisor_check(divisor);
      build_.require(check.condition, check.message, check.values);
    }
  }

  // The one operation whose type is not computed, but says what it does.
  std::vector<graph::Type> target_of_cast(Op& op) {
    if (!tokens_.accept(":")) tokens_.fail_expected("':' and the type to cast to");
    graph::Narrow narrow;
    const graph::Type written = type(&narrow.symbols.all);
    narrow.type = {written.dtype, written.shape, {}, written.form};
    op = std::move(narrow);
    return {written};
  }

  std::vector<graph::Type> written_types() {
    std::vector<graph::Type> types;
    if (!tokens_.accept(":")) return types;
    do {
      types.push_back(type());
    } while (tokens_.accept(","));
    return types;
  }

  Op operation(std::vector<Value>& operands) {
    const Token& name = tokens_.expect(TokenKind::Word, "an operation or 'return'");
    std::optional<Op> op = graph::find_op(name.text);
    if (!op) tokens_.fail_at(name, str("there is no operation named {}", name.text));
    if (op->as<graph::Input>() != nullptr) {
      tokens_.fail_at(name, "inputs are declared after the graph's name");
    }
    tokens_.expect("(");
    tokens_.list_until(")", [&] { operands.push_back(values_.get(value_name())); });
    if (op->as<graph::Constant>() != nullptr) {
      tokens_.fail_at(name, "a constant is written as f32[2] {1, 2}");
    }
    if (op->as<graph::MatchCast>() != nullptr) return *op;
    // A function is named by the operation, and by no attribute.
    const bool is_function = op->as<graph::Map>() != nullptr;
    op = op->with_fields([&](const graph::Fields& fields) {
      attributes(name.text, is_function ? graph::Fields() : fields);
    });
    return tokens_.blame(name, [&] { return with_callee(*op); });
  }

  Op with_callee(const Op& op) {
    if (const auto* written = op.as<graph::KernelCall>()) {
      graph::KernelCall call = *written;
      auto& definition = definitions_[call.kernel];
      if (!definition) {
        definition = graph::KernelCall::of(module_.kernel_named(call.kernel)).definition;
      }
      call.definition = definition;
      return call;
    }
    const auto* invoke = op.as<graph::Invoke>();
    return invoke != nullptr ? graph::Invoke{invoke->graph, module_.graph_named(invoke->graph)}
                             : op;
  }

  // Those that are left out keep their defaults.
  void attributes(std::string_view op, const graph::Fields& fields) {
    Names<bool> given(tokens_, "value for the attribute");
    while (tokens_.peek().kind == TokenKind::Word && tokens_.peek(1).is("=")) {
      const Token& name = tokens_.next();
      tokens_.expect("=");
      const auto found = std::ranges::find(fields.all, name.text, &graph::Fields::Named::name);
      if (found == fields.all.end()) {
        tokens_.fail_at(name, str("{} has no attribute named {}", op, name.text));
      }
      given.add(name, true);
      std::visit([&](auto* field) { read(*field); }, found->field);
    }
  }

  void read(bool& field) { field = parse_element(tokens_, DType::Bool).get_int(0) != 0; }
  void read(int64_t& field) { field = parse_integer(tokens_); }
  void read(double& field) { field = parse_element(tokens_, DType::F64).get_float(0); }
  void read(std::string& field) { field = tokens_.expect(TokenKind::String, "a string").text; }
  void read(std::vector<int64_t>& field) { field = integers({}); }
  void read(Dim& field) { field = dims_.dim(); }
  void read(Shape& field) { field = dims_.list(); }
  void read(DType& field) { field = parse_element_type(tokens_); }
  void read(Tensor& field) { field = tensor(); }
  void read(kernel::Function& field) {
    field = parse_word(tokens_, kernel::parse_function, "a function");
  }
  void read(kernel::Reducer& field) {
    field = parse_word(tokens_, kernel::parse_reducer, "a reducer");
  }

  void read(graph::Type& field) { field = type(); }
  void read(graph::Placement& field) {
    field = parse_word(tokens_, parse_device_kind, "cpu, cuda or opencl");
  }
  void read(MemoryScope& field) {
    field = parse_word(tokens_, find_memory_scope, "buffer or texture");
  }

  void read(graph::Symbols& field) {
    tokens_.expect("[");
    tokens_.list_until("]", [&] { field.all.push_back(dims_.declare_symbol()); });
  }

  template <class T>
  void read(std::vector<T>& field) {
    tokens_.expect("[");
    tokens_.list_until("]", [&] { read(field.emplace_back()); });
  }

  void read(graph::Regions& field) {
    const Tokens::Nesting nesting(tokens_);
    do {
      tokens_.expect("graph");
      const size_t symbols = dims_.symbols().size();
      field.push_back(std::make_shared<const graph::Function>(
          GraphParser(tokens_, module_, dims_, purity_, true).parse()));
      dims_.symbols().keep(symbols);
    } while (tokens_.accept("else"));
  }

  std::vector<int64_t> integers(Range range) {
    std::vector<int64_t> numbers;
    tokens_.expect("[");
    tokens_.list_until("]", [&] { numbers.push_back(parse_integer(tokens_, range)); });
    return numbers;
  }

  Tensor tensor() {
    return tokens_.blame(tokens_.peek(), [&] {
      const DType dtype = parse_element_type(tokens_);
      const Tensor layout(dtype, integers({.min = 0}), nullptr);
      return tokens_.accept("at") ? stored(layout) : listed(layout);
    });
  }

  Tensor stored(const Tensor& layout) {
    const SharedBytes& weights = module_.weights;
    const size_t offset = parse_integer(tokens_, {.min = 0});
    if (offset > weights.size || layout.bytes() > weights.size - offset) {
      fail("the constant needs {} bytes at {}, and the weights have {} in all", layout.bytes(),
           offset, weights.size);
    }
    return {layout.dtype(), layout.shape(), weights.part(offset, layout.bytes()).data};
  }

  Tensor listed(const Tensor& layout) {
    tokens_.expect("{");
    if (tokens_.peek().is("...")) fail("the elements were left out when this text was printed");
    const int width = size_of(layout.dtype());
    std::string bytes;
    tokens_.list_until("}", [&] {
      bytes.append(reinterpret_cast<const char*>(parse_element(tokens_, layout.dtype()).data()),
                   width);
    });
    if (bytes.size() != layout.bytes()) {
      fail("the constant needs {}, and has {}", counted(layout.count(), "element"),
           bytes.size() / width);
    }
    Tensor tensor(layout.dtype(), layout.shape());
    std::memcpy(tensor.mutable_data(), bytes.data(), bytes.size());
    return tensor;
  }

  Tokens& tokens_;
  Surroundings& module_;
  DimParser& dims_;
  graph::Purity purity_;
  bool is_region_;
  std::map<std::string, std::shared_ptr<const kernel::Kernel>> definitions_;
  Names<Value> values_;
  graph::Builder build_;
};

}  // namespace

graph::Function parse_graph(Tokens& tokens, Surroundings& module, graph::Purity purity) {
  DimParser dims(tokens);
  graph::Function function = GraphParser(tokens, module, dims, purity, false).parse();
  function.purity = purity;
  return function;
}

}  // namespace lissom::text
