#include "offload/cublas/pattern.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "graph/ops/elementwise.h"
#include "passes/linear.h"

namespace lissom::offload::cublas {
namespace {

using graph::Node;
using graph::Value;
using passes::is_map;
using passes::scalar_of;
using Fn = kernel::Function;
using Activation = runtime::libraries::Product::Activation;

// The other operand of the only user of x, if that applies this function; else nothing.
Value partner_in(Fn function, Value x, const passes::Uses& uses) {
  const Node* user = uses.only_user(x);
  if (user == nullptr || !is_map(user->result(), function)) return {};
  return user->operands[user->operands[0] == x ? 1 : 0];
}

bool take_a_sum(Pattern& pattern, const passes::Uses& uses) {
  const Value x = pattern.nodes.back()->result();
  const Value term = partner_in(Fn::Add, x, uses);
  if (!term) return false;
  // A constant is no input of the region, and a broadcast would have to be stored.
  const bool is_whole = passes::before_broadcast(term) == term && !passes::constant_of(term);
  if (pattern.bias == nullptr && passes::column_constant(term) != nullptr) {
    pattern.bias = passes::column_constant(term);
  } else if (!pattern.residual && is_whole) {
    pattern.residual = term;
  } else {
    return false;
  }
  pattern.nodes.push_back(uses.only_user(x));
  return true;
}

// Exporters spell the tanh form of GELU in many ways. It is told by its values instead, which is
// sound for formulas of sums, products, powers, tanh and sigmoid: they have no corners to miss.
class Formula {
 public:
  // Takes the nodes that follow from x and scalars alone, up to the first that all others feed.
  Formula(Value x, const passes::Uses& uses, const graph::Function& function) : x_(x) {
    constexpr size_t kLongest = 12;
    int unread = uses.count(x);
    for (size_t i = x.node->position + 1; i < function.nodes.size() && nodes.size() < kLongest;
         ++i) {
      const Node& node = *function.nodes[i];
      const auto reads = std::ranges::count_if(node.operands, [&](Value v) { return has(v); });
      if (reads == 0) continue;
      if (!is_smooth(node)) break;
      nodes.push_back(&node);
      unread -= static_cast<int>(reads);
      if (unread == 0) return;
      unread += uses.count(node.result());
    }
    nodes.clear();
  }

  bool is_tanh_gelu() const {
    const double slope = std::sqrt(2 / std::numbers::pi);
    for (int step = -40; step <= 40 && !nodes.empty(); ++step) {
      const double x = step / 4.0;
      const double gelu = x / 2 * (1 + std::tanh(slope * (x + 0.044715 * x * x * x)));
      if (!(std::abs(at(nodes.back()->result(), x) - gelu) < 1e-6)) return false;
    }
    return !nodes.empty();
  }

  std::vector<const Node*> nodes;

 private:
  bool has(Value value) const { return value == x_ || std::ranges::count(nodes, value.node) > 0; }

  bool is_smooth(const Node& node) const {
    const auto* map = node.op.as<graph::Map>();
    const std::array smooth = {Fn::Add, Fn::Mul, Fn::Pow, Fn::Tanh, Fn::Sigmoid};
    return map != nullptr && std::ranges::count(smooth, map->function) > 0 &&
           std::ranges::all_of(node.operands, [&](Value v) { return has(v) || scalar_of(v); });
  }

  double at(Value value, double x) const {
    if (value == x_) return x;
    if (const auto scalar = scalar_of(value)) return *scalar;
    const double a = at(value.operand(0), x);
    if (is_map(value, Fn::Tanh)) return std::tanh(a);
    if (is_map(value, Fn::Sigmoid)) return 1 / (1 + std::exp(-a));
    const double b = at(value.operand(1), x);
    if (is_map(value, Fn::Pow)) return std::pow(a, b);
    return is_map(value, Fn::Add) ? a + b : a * b;
  }

  Value x_;
};

}  // namespace

Pattern match_pattern(const Node& matmul, const passes::Uses& uses,
                      const graph::Function& function) {
  Pattern pattern{{&matmul}};
  while (take_a_sum(pattern, uses)) {
  }
  const Value x = pattern.nodes.back()->result();
  if (const Value floor = partner_in(Fn::Max, x, uses); floor && scalar_of(floor) == 0) {
    pattern.activation = Activation::Relu;
    pattern.nodes.push_back(uses.only_user(x));
  } else if (const Formula formula(x, uses, function); formula.is_tanh_gelu()) {
    pattern.activation = Activation::TanhGelu;
    pattern.nodes.insert(pattern.nodes.end(), formula.nodes.begin(), formula.nodes.end());
  }
  return pattern;
}

}  // namespace lissom::offload::cublas
