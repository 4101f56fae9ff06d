#include <array>
#include <bit>
#include <map>
#include <set>

#include "graph/difference.h"

namespace lissom::graph::comparison {
namespace {

using kernel::Allocate, kernel::Bind, kernel::Block, kernel::Buffer, kernel::Do, kernel::Expr,
    kernel::ExprKind, kernel::ExprNode, kernel::For, kernel::If, kernel::Kernel, kernel::Let,
    kernel::Statement, kernel::Store;

constexpr std::array<std::string_view, 8> kStatementNames = {"store",  "block", "let", "bind",
                                                             "buffer", "for",   "if",  "intrinsic"};
static_assert(kStatementNames.size() == std::variant_size_v<Statement::variant>);

class KernelComparison {
 public:
  void compare(const Kernel& a, const Kernel& b) {
    symbols_.declare(a.sizes, b.sizes);
    expect_same(a.parameters.size(), b.parameters.size(), "the number of parameters");
    for (size_t i = 0; i < a.parameters.size(); ++i) {
      with_context(str("parameter {}", i), [&] { declare(a.parameters[i], b.parameters[i]); });
    }
    with_context("the grid", [&] { symbols_.declare(a.grid, b.grid); });
    with_context("the thread", [&] { symbols_.declare(a.thread, b.thread); });
    expect_same(a.cluster, b.cluster, "the cluster");
    expect_same(a.occupancy, b.occupancy, "the occupancy");
    expect_same(a.reserved_shared, b.reserved_shared, "the reserved shared memory");
    compare(a.body, b.body);
  }

 private:
  void declare(const Buffer& a, const Buffer& b) {
    expect_same(a->dtype, b->dtype, "the element type");
    symbols_.compare(a->shape, b->shape, "the shape");
    symbols_.compare(a->strides, b->strides, "the strides");
    if (a->scope != b->scope || a->is_inout != b->is_inout) fail("the scopes differ");
    expect_same(a->memory, b->memory, "the memory scope");
    expect_same(a->alignment, b->alignment, "the alignment");
    expect_same(a->swizzle, b->swizzle, "the swizzle");
    buffers_[b] = a;
  }

  void compare(const Buffer& a, const Buffer& b) {
    if (a != buffers_[b]) fail("the buffers differ");
  }

  void compare(const Expr& a, const Expr& b) {
    // A pair that was met before was the same, or the comparison would have ended there.
    if (!met_.emplace(a.get(), b.get()).second) return;
    if (a->kind != b->kind || a->reducer != b->reducer) fail("the operations differ");
    expect_same(a->function, b->function, "the function");
    expect_same(a->type, b->type, "a type");
    if (std::bit_cast<uint64_t>(a->real) != std::bit_cast<uint64_t>(b->real)) {
      fail("a constant: {} against {}", a->real, b->real);
    }
    expect_same(a->integer, b->integer, "a constant");
    expect_same(a->picks, b->picks, "the immediates");
    expect_same(a->code, b->code, "the PTX");
    if (a->kind != ExprKind::Variable) {
      expect_same(a->name, b->name, "the intrinsic");
    } else if (a->name != variables_[b->name]) {
      fail("a value: {} against {}", a->name, b->name);
    }
    compare(a->buffer, b->buffer);
    if (a->binds_indices()) symbols_.declare(a->dims, b->dims);
    symbols_.compare(a->dims, b->dims, "the indices");
    symbols_.compare({a->guard, a->count}, {b->guard, b->count}, "the condition and the count");
    expect_same(a->operands.size(), b->operands.size(), "the number of operands");
    for (size_t i = 0; i < a->operands.size(); ++i) compare(a->operands[i], b->operands[i]);
  }

  void compare(const kernel::Body& a, const kernel::Body& b) {
    for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
      const std::string_view name = kStatementNames[a[i].index()];
      expect_same(name, kStatementNames[b[i].index()], str("statement {}", i));
      with_context(str("statement {} ({})", i, name), [&] {
        a[i].visit([&]<class T>(const T& statement) { compare(statement, *b[i].as<T>()); });
      });
    }
    expect_same(a.size(), b.size(), "the number of statements");
  }

  void compare(const Store& a, const Store& b) {
    compare(a.buffer, b.buffer);
    symbols_.compare(a.indices, b.indices, "the indices");
    symbols_.compare({a.guard, a.count}, {b.guard, b.count}, "the condition and the count");
    compare(a.value, b.value);
  }
  void compare(const Block& a, const Block& b) {
    symbols_.declare(a.axes, b.axes);
    expect_same(a.stores.size(), b.stores.size(), "the number of stores");
    for (size_t i = 0; i < a.stores.size(); ++i) compare(a.stores[i], b.stores[i]);
  }
  void compare(const Let& a, const Let& b) {
    compare(a.value, b.value);
    variables_[b.variable->name] = a.variable->name;
  }
  void compare(const Bind& a, const Bind& b) {
    compare(a.value, b.value);
    symbols_.declare(a.symbol, b.symbol);
  }
  void compare(const Allocate& a, const Allocate& b) { declare(a.buffer, b.buffer); }
  void compare(const For& a, const For& b) {
    symbols_.declare(a.index, b.index);
    expect_same(a.unrolled, b.unrolled, "unrolled");
    compare(a.body, b.body);
  }
  void compare(const If& a, const If& b) {
    symbols_.compare(a.condition, b.condition, "the condition");
    compare(a.then, b.then);
    with_context("else", [&] { compare(a.otherwise, b.otherwise); });
  }
  void compare(const Do& a, const Do& b) { compare(a.call, b.call); }

  // These lead from the second kernel to the first.
  Renaming symbols_;
  std::map<Buffer, Buffer> buffers_;
  std::map<std::string, std::string> variables_;

  std::set<std::pair<const ExprNode*, const ExprNode*>> met_;
};

}  // namespace

void compare(const Kernel& a, const Kernel& b) { KernelComparison().compare(a, b); }

}  // namespace lissom::graph::comparison
