#include <algorithm>

#include "kernel/bounds.h"
#include "kernel/verify.h"
#include "text/parse.h"
#include "text/parse_expr.h"
#include "text/spelling.h"

namespace lissom::text {
namespace {

using namespace kernel;  // NOLINT(google-build-using-namespace)

constexpr size_t kMostValuesInBlock = 4096;
constexpr size_t kMostAxes = 64;
constexpr std::string_view kInout = "inout";

std::optional<Scope> find_scope(std::string_view word) {
  if (word == kInout) return Scope::Output;
  const auto* found = std::ranges::find(kScopeNames, word);
  if (found == kScopeNames.end()) return {};
  return static_cast<Scope>(found - kScopeNames.begin());
}

class KernelParser {
 public:
  explicit KernelParser(Tokens& tokens) : tokens_(tokens), dims_(tokens), exprs_(tokens, dims_) {}

  Kernel parse() && {
    const Token& name = tokens_.expect_name("the name of a kernel");
    Kernel kernel{.name = name.text, .place = tokens_.place_of(name)};
    parts_.push_back(&name);
    if (tokens_.accept("[")) {
      tokens_.list_until("]", [&] { kernel.sizes.push_back(dims_.declare_symbol()); });
    }
    tokens_.expect("(");
    tokens_.list_until(")", [&] {
      start_part();
      kernel.parameters.push_back(declare_buffer());
    });
    open_brace();
    start_part();
    launch_settings(kernel);
    kernel.body = statements();
    tokens_.blame(name, [&] { check(kernel); });
    return kernel;
  }

 private:
  // The names that are declared while it lives end with it.
  class InnerScope {
   public:
    explicit InnerScope(KernelParser& parser)
        : parser_(parser),
          nesting_(parser.tokens_),
          symbols_(parser.dims_.symbols().size()),
          buffers_(parser.exprs_.buffers().size()),
          values_(parser.exprs_.values().size()) {}
    InnerScope(const InnerScope&) = delete;
    InnerScope& operator=(const InnerScope&) = delete;
    ~InnerScope() {
      parser_.dims_.symbols().keep(symbols_);
      parser_.exprs_.buffers().keep(buffers_);
      parser_.exprs_.values().keep(values_);
    }

   private:
    KernelParser& parser_;
    Tokens::Nesting nesting_;
    size_t symbols_;
    size_t buffers_;
    size_t values_;
  };

  void start_part() { parts_.push_back(&tokens_.peek()); }

  void check(const Kernel& kernel) const {
    try {
      verify(kernel);
      check_bounds(kernel);
    } catch (const RuleError& error) {
      tokens_.fail_at(*parts_.at(error.part), error.what());
    }
  }

  // No word is reserved: one that is followed by '[' names a buffer.
  bool accept_keyword(std::string_view word) {
    return !tokens_.peek(1).is("[") && tokens_.accept(word);
  }

  void open_brace() {
    tokens_.expect("{");
    tokens_.skip_line_end();
  }

  Buffer declare_buffer() {
    const bool is_inout = tokens_.peek().is(kInout);
    const Scope scope = parse_word(tokens_, find_scope, "the scope of a buffer");
    const Token& name = tokens_.expect(TokenKind::Word, "the name of a buffer");
    tokens_.expect(":");
    const DType dtype = parse_element_type(tokens_);
    const Shape shape = dims_.list();
    if (shape.size() > kMostAxes)
      tokens_.fail_at(name, str("a buffer has at most {} axes", kMostAxes));
    if (std::ranges::any_of(shape, [](const Dim& size) { return size.range().max < 0; })) {
      tokens_.fail_at(name, str("the shape {} has a negative size", shape));
    }
    const MemoryScope memory = parse_memory_scope(tokens_);
    const Shape strides = tokens_.accept_option("strides") ? dims_.list() : Shape{};
    const int swizzle =
        tokens_.accept_option("swizzle") ? static_cast<int>(parse_integer(tokens_, {1, 128})) : 0;
    const int alignment = tokens_.accept_option("align") ? parse_int(tokens_, 1)
                                                         : std::max(size_of(dtype), 8 * swizzle);
    BufferNode buffer = *tokens_.blame(
        name, [&] { return make_buffer(name.text, dtype, shape, scope, alignment, strides); });
    buffer.swizzle = swizzle;
    buffer.is_inout = is_inout;
    buffer.memory = memory;
    return exprs_.buffers().add(name, std::make_shared<const BufferNode>(std::move(buffer)));
  }

  void launch_settings(Kernel& kernel) {
    for (Names<bool> given(tokens_, "setting");; tokens_.end_statement()) {
      const Token& name = tokens_.peek();
      if (!launch_setting(kernel)) return;
      given.add(name, true);
    }
  }

  bool launch_setting(Kernel& kernel) {
    if (accept_keyword("grid")) {
      kernel.grid = dims_.declare_indices();
    } else if (accept_keyword("thread")) {
      kernel.thread = dims_.declare_index();
    } else if (accept_keyword("cluster")) {
      kernel.cluster = parse_int(tokens_, 1);
    } else if (accept_keyword("occupancy")) {
      kernel.occupancy = parse_int(tokens_, 0);
    } else if (accept_keyword("reserved_shared")) {
      kernel.reserved_shared = parse_int(tokens_, 0);
    } else {
      return false;
    }
    return true;
  }

  // Up to and including the closing brace.
  Body statements() {
    Body body;
    while (!tokens_.accept("}")) {
      const Token& start = tokens_.peek();
      body.emplace_back(statement()).place = tokens_.place_of(start);
      tokens_.end_statement();
    }
    return body;
  }

  Body nested_body() {
    const InnerScope scope(*this);
    open_brace();
    return statements();
  }

  Statement statement() {
    start_part();
    if (tokens_.peek(1).is("[")) return store();
    if (tokens_.peek().is("@")) return Do{exprs_.expr()};
    if (find_scope(tokens_.peek().text)) return Allocate{declare_buffer()};
    if (tokens_.accept("%")) return let();
    if (tokens_.accept("bind")) return bind();
    if (tokens_.accept("for")) return loop(false);
    if (tokens_.accept("unrolled")) return loop(true);
    if (tokens_.accept("if")) return branch();
    if (tokens_.accept("block")) return block();
    tokens_.fail_expected("a statement or '}'");
  }

  Store store() {
    const Token& start = tokens_.peek();
    const Access to = exprs_.access();
    if (to.lanes) tokens_.fail_at(start, "a store has the lanes of its value");
    tokens_.expect("=");
    const Expr value = exprs_.expr();
    return {to.buffer, to.indices, value, to.guard, to.count.value_or(value.type().lanes)};
  }

  Let let() {
    const Token& name = exprs_.value_name();
    tokens_.expect("=");
    const Expr value = exprs_.expr();
    // Generated code uses these names, and there they cannot be numbers.
    if (name.kind != TokenKind::Word) tokens_.fail_at(name, "only a block numbers its values");
    return {exprs_.values().add(name, variable(name.text, value.type())), value};
  }

  Bind bind() {
    const Dim symbol = dims_.declare_symbol();
    tokens_.expect("=");
    return {symbol, exprs_.expr()};
  }

  For loop(bool unrolled) {
    const InnerScope scope(*this);
    return {.index = dims_.declare_index(), .unrolled = unrolled, .body = nested_body()};
  }

  If branch() {
    If branch{.condition = dims_.dim(), .then = nested_body()};
    if (tokens_.accept("else")) branch.otherwise = nested_body();
    return branch;
  }

  Block block() {
    const InnerScope scope(*this);
    Block block;
    if (!tokens_.peek().is("{")) block.axes = dims_.declare_indices();
    for (open_brace(); !tokens_.accept("}"); tokens_.end_statement()) {
      if (accept_keyword("index")) {
        dims_.declare_indices();
      } else if (tokens_.accept("%")) {
        name_value();
      } else {
        start_part();
        block.stores.push_back(store());
      }
    }
    return block;
  }

  // In a block a name stands for the node itself, which is how nodes are shared.
  void name_value() {
    const Token& name = exprs_.value_name();
    if (exprs_.values().size() == kMostValuesInBlock) {
      tokens_.fail_at(name, str("a block may name at most {} values", kMostValuesInBlock));
    }
    tokens_.expect("=");
    exprs_.values().add(name, exprs_.expr());
  }

  Tokens& tokens_;
  DimParser dims_;
  ExprParser exprs_;
  std::vector<const Token*> parts_;  // As a RuleError counts them.
};

}  // namespace

kernel::Kernel parse_kernel(Tokens& tokens) { return KernelParser(tokens).parse(); }

}  // namespace lissom::text
