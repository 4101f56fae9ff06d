#include "offload/onnx/precision.h"

#include <algorithm>
#include <cmath>

#include "graph/compose.h"
#include "graph/ops/assemble.h"
#include "graph/ops/contractions.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/quantization.h"
#include "graph/splice.h"
#include "passes/passes.h"

namespace lissom::offload {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)
using Fn = kernel::Function;

// The queries are scaled first, so that scores stay within a half type. The guard against rows that
// are all masked comes last: TensorRT fails to build one that stands between softmax and matmul.
Value expand_attention(Builder& build, const Node& node, const std::vector<Value>& in) {
  const auto* attention = node.op.as<Attention>();
  if (attention == nullptr) return {};
  const int last = in[0].rank() - 1;
  const Value queries = map(build, Fn::Mul, in[0], attention->scale);
  Value scores = matmul(build, queries, move_axis(build, in[1], last, last - 1));
  if (in.size() == 4) scores = map(build, Fn::Add, {scores, in[3]});
  Value mixed = matmul(build, softmax(build, scores, {last}), in[2]);
  if (attention->guarded) {
    const Value zero = scalar(build, mixed.dtype(), 0);
    mixed = map(build, Fn::Select, {map(build, Fn::IsNan, {mixed}), zero, mixed});
  }
  return passes::spelled_as(build, mixed, node.results[0].shape);
}

bool is_dequantized(Value value) {
  while (value.node->op.is_view()) value = value.operand(0);
  return value.made_by<Dequantize>() != nullptr;
}

bool is_moderate(double number) { return std::abs(number) >= 1e-3 && std::abs(number) <= 1e2; }

// Masks and epsilons are not.
bool is_moderate_constant(Value value) {
  const Tensor* tensor = passes::constant_of(passes::before_broadcast(value));
  if (tensor == nullptr) return false;
  double peak = 0;
  for (int64_t i = 0; i < tensor->count(); ++i)
    peak = std::max(peak, std::abs(tensor->get_float(i)));
  return peak == 0 || is_moderate(peak);
}

// One tiny element is enough to overflow a quotient, or to round to 0 itself.
bool is_moderate_divisor(Value value) {
  const Tensor* tensor = passes::constant_of(passes::before_broadcast(value));
  if (tensor == nullptr) return false;
  for (int64_t i = 0; i < tensor->count(); ++i) {
    if (!is_moderate(tensor->get_float(i))) return false;
  }
  return true;
}

// Whether its result is about as large as its operands.
bool keeps_range(const Node& node) {
  if (const auto* pool = node.op.as<Pool>()) return pool->reducer == kernel::Reducer::Max;
  const auto* map = node.op.as<Map>();
  if (map == nullptr) {
    return node.op.is_view() || node.op.as<Concat>() != nullptr || node.op.as<Pad>() != nullptr ||
           node.op.as<Gather>() != nullptr;
  }
  if (map->function == Fn::IsNan) return true;
  if (map->function == Fn::Mul) return node.operands[0] != node.operands[1];
  if (map->function == Fn::Div) return is_moderate_divisor(node.operands[1]);
  constexpr std::array kMild = {Fn::Neg, Fn::Abs,  Fn::Add, Fn::Sub,     Fn::Min,
                                Fn::Max, Fn::Tanh, Fn::Erf, Fn::Sigmoid, Fn::Select};
  return std::ranges::count(kMild, map->function) > 0;
}

class Narrower {
 public:
  Narrower(const Function& region, const Settings& settings)
      : region_(region), settings_(settings) {}

  Function run() && {
    for (const auto& node : region_.nodes) {
      build_.set_origin(node->origin);
      const DType wanted = takes_halves(*node) ? settings_.precision : DType::F32;
      std::vector<Value> operands;
      operands.reserve(node->operands.size());
      for (const Value operand : node->operands) operands.push_back(as(operand, wanted));
      const Node& made = build_.add(node->op, std::move(operands));
      if (!made.results.empty()) renewed_[node->result()] = made.result();
    }
    std::vector<Output> outputs = region_.outputs;
    for (Output& output : outputs) output.value = as(output.value, DType::F32);
    return std::move(build_).finish(std::move(outputs));
  }

 private:
  bool is_narrowed(Value old) const { return renewed_.at(old).dtype() != old.dtype(); }

  // A cast between a dequantize and its reader would keep TensorRT from multiplying codes.
  bool takes_halves(const Node& node) const {
    if (settings_.keeps_fp32(node)) return false;
    if (node.op.as<Conv>() != nullptr || node.op.as<MatMul>() != nullptr) {
      return std::ranges::none_of(node.operands, is_dequantized);
    }
    const auto is_half_now = [&](Value operand) { return is_narrowed(operand); };
    const auto can_be_half = [&](Value operand) {
      return operand.dtype() != DType::F32 || is_narrowed(operand) || is_moderate_constant(operand);
    };
    return std::ranges::any_of(node.operands, is_half_now) && keeps_range(node) &&
           std::ranges::all_of(node.operands, can_be_half);
  }

  Value as(Value old, DType wanted) {
    const Value value = renewed_.at(old);
    if (old.dtype() != DType::F32 || value.dtype() == wanted) return value;
    Value& other = in_other_type_[old];
    if (!other) other = cast(build_, value, wanted);
    return other;
  }

  const Function& region_;
  const Settings& settings_;
  Builder build_;
  Renewed renewed_;
  Renewed in_other_type_;
};

}  // namespace

Function spell_out(const Function& region, const Settings& settings) {
  Function plain = passes::simplify(rebuild(region, expand_attention));
  if (!is_half(settings.precision)) return plain;
  return passes::simplify(Narrower(plain, settings).run());
}

}  // namespace lissom::offload
