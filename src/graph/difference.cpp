#include <algorithm>
#include <bit>
#include <set>

#include "base/str.h"
#include "graph/graph.h"

namespace lissom::graph {
namespace {

using kernel::Allocate, kernel::Bind, kernel::Block, kernel::Buffer, kernel::Do, kernel::Expr,
    kernel::ExprNode, kernel::For, kernel::If, kernel::Kernel, kernel::Let, kernel::Statement,
    kernel::Store;

// Buffers, variables and indices are the same if their names are.
class KernelComparison {
 public:
  bool same(const Kernel& a, const Kernel& b) {
    return same(a.parameters, b.parameters) && a.sizes == b.sizes && a.grid == b.grid &&
           a.thread == b.thread && a.cluster == b.cluster && a.occupancy == b.occupancy &&
           a.reserved_shared == b.reserved_shared && same(a.body, b.body);
  }

 private:
  template <class T>
  bool same(const std::vector<T>& a, const std::vector<T>& b) {
    return std::ranges::equal(a, b, [&](const T& x, const T& y) { return same(x, y); });
  }

  static bool same(const Buffer& a, const Buffer& b) {
    if (!a || !b) return a == b;
    return a->name == b->name && a->dtype == b->dtype && a->shape == b->shape &&
           a->strides == b->strides && a->scope == b->scope && a->alignment == b->alignment;
  }

  bool same(const Expr& a, const Expr& b) {
    // A pair that was met before was the same, or the comparison would have ended there.
    if (!met_.emplace(a.get(), b.get()).second) return true;
    return a->kind == b->kind && a->type == b->type && a->dims == b->dims && a->guard == b->guard &&
           a->count == b->count && a->function == b->function && a->reducer == b->reducer &&
           std::bit_cast<uint64_t>(a->real) == std::bit_cast<uint64_t>(b->real) &&
           a->integer == b->integer && a->name == b->name && a->picks == b->picks &&
           same(a->buffer, b->buffer) && same(a->operands, b->operands);
  }

  bool same(const Statement& a, const Statement& b) {
    return a.index() == b.index() &&
           a.visit([&]<class T>(const T& statement) { return same(statement, *b.as<T>()); });
  }
  bool same(const Store& a, const Store& b) {
    return same(a.buffer, b.buffer) && a.indices == b.indices && same(a.value, b.value) &&
           a.guard == b.guard && a.count == b.count;
  }
  bool same(const Block& a, const Block& b) { return a.axes == b.axes && same(a.stores, b.stores); }
  bool same(const Let& a, const Let& b) {
    return same(a.variable, b.variable) && same(a.value, b.value);
  }
  bool same(const Bind& a, const Bind& b) { return a.symbol == b.symbol && same(a.value, b.value); }
  static bool same(const Allocate& a, const Allocate& b) { return same(a.buffer, b.buffer); }
  bool same(const For& a, const For& b) {
    return a.index == b.index && a.unrolled == b.unrolled && same(a.body, b.body);
  }
  bool same(const If& a, const If& b) {
    return a.condition == b.condition && same(a.then, b.then) && same(a.otherwise, b.otherwise);
  }
  bool same(const Do& a, const Do& b) { return same(a.call, b.call); }

  std::set<std::pair<const ExprNode*, const ExprNode*>> met_;
};

bool same_place(const Value& a, const Value& b) {
  return a.node->position == b.node->position && a.index == b.index;
}

}  // namespace

std::optional<std::string> first_difference(const Function& a, const Function& b) {
  for (size_t i = 0; i < std::min(a.nodes.size(), b.nodes.size()); ++i) {
    const Node& x = *a.nodes[i];
    const Node& y = *b.nodes[i];
    const std::string_view name = x.op.name();
    if (name != y.op.name()) return str("operation {}: {} against {}", i, name, y.op.name());
    if (x.op != y.op) return str("operation {} ({}): the attributes differ", i, name);
    if (!std::ranges::equal(x.operands, y.operands, same_place)) {
      return str("operation {} ({}): the operands differ", i, name);
    }
  }
  if (a.nodes.size() != b.nodes.size()) {
    return str("{} operations against {}", a.nodes.size(), b.nodes.size());
  }
  const auto same_output = [](const Output& x, const Output& y) {
    return x.name == y.name && same_place(x.value, y.value);
  };
  if (!std::ranges::equal(a.outputs, b.outputs, same_output)) return "the outputs differ";
  return std::nullopt;
}

std::optional<std::string> first_difference(const Module& a, const Module& b) {
  if (auto difference = first_difference(a.main, b.main)) return difference;
  for (const auto& [name, kernel] : a.kernels) {
    const auto other = b.kernels.find(name);
    if (other == b.kernels.end()) return str("only the first has the kernel {}", name);
    if (!KernelComparison().same(kernel, other->second)) return str("the kernel {} differs", name);
  }
  for (const auto& [name, kernel] : b.kernels) {
    if (!a.kernels.contains(name)) return str("only the second has the kernel {}", name);
  }
  if (a.metadata != b.metadata) return "the metadata differs";
  return std::nullopt;
}

}  // namespace lissom::graph
