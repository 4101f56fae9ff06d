#include "passes/quantization.h"

#include <algorithm>

#include "graph/compose.h"
#include "graph/integer_products.h"
#include "graph/ops/assemble.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/quantization.h"
#include "graph/ops/sources.h"
#include "graph/ops/views.h"
#include "graph/quantized_weights.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "passes/rules/rule.h"

namespace lissom::passes {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

using Fn = kernel::Function;

// A longer sum of products of codes less their zero points could overflow an i32.
constexpr int64_t kLongestSum = INT32_MAX / (UINT8_MAX * UINT8_MAX);

// The scale and zero point among a node's operands, before they are broadcast.
struct Grid {
  explicit Grid(const std::vector<Value>& operands)
      : scale(before_broadcast(operands[1])), zero(before_broadcast(operands[2])) {}

  bool is_same_along(int axis) const { return scale.shape()[axis] == 1 && zero.shape()[axis] == 1; }
  bool is_uniform() const { return scale.type().count() == 1 && zero.type().count() == 1; }
  // Whether it is one known grid that keeps the order of numbers, far from overflow and denormals.
  bool is_ordinary() const {
    const double step = scalar_of(scale).value_or(0);
    return step > 0x1p-100 && step < 0x1p100 && scalar_of(zero);
  }

  // Quantises or dequantises x, which may have any shape, if the grid is uniform.
  Value apply(Builder& build, const Op& op, Value x) const {
    Rewriter make(build);
    const auto spread = [&](Value one) {
      return make(Broadcast{x.shape()}, {make(Reshape{Shape(x.rank(), 1)}, {one})});
    };
    return build(op, {x, spread(scale), spread(zero)});
  }

  Value scale;
  Value zero;
};

bool is_product(const Node& node) {
  return node.op.as<MatMul>() != nullptr || node.op.as<Conv>() != nullptr;
}
bool is_dequantized(const Value& value) { return value.made_by<Dequantize>() != nullptr; }
Grid grid_of(const Value& dequantized) { return Grid(dequantized.node->operands); }
Codes codes_of(const Value& dequantized) {
  return {dequantized.operand(0), grid_of(dequantized).zero};
}

// Null unless all the operands are constants.
Value work_out(Builder& build, const std::vector<Value>& operands,
               Tensor (*compute)(const Tensor&, const Tensor&, const Tensor&)) {
  const Grid grid(operands);
  const Tensor* weights = constant_of(operands[0]);
  const Tensor* scale = constant_of(grid.scale);
  const Tensor* zero = constant_of(grid.zero);
  if (weights == nullptr || scale == nullptr || zero == nullptr) return {};
  return build(Constant{compute(*weights, *scale, *zero)});
}

// A view or a gather of what is dequantised moves the codes instead.
Value move_codes(Builder& build, const Op& op, std::vector<Value> operands) {
  const Value source = operands[0];
  if (!is_dequantized(source) || op.as<Broadcast>() != nullptr) return {};
  Rewriter make(build);
  if (const Grid grid = grid_of(source); grid.is_uniform()) {
    operands[0] = source.operand(0);
    return grid.apply(build, Dequantize{}, make(op, std::move(operands)));
  }
  if (op.as<Transpose>() == nullptr && op.as<Slice>() == nullptr) return {};
  operands = source.node->operands;
  for (Value& operand : operands) operand = make(op, {operand});
  return build(Dequantize{}, std::move(operands));
}

// Whether it only picks among elements that are dequantised.
bool picks_codes(const Value& value) {
  const auto* pool = value.made_by<Pool>();
  const bool picks = value.made_by<Concat>() != nullptr ||
                     (pool != nullptr && pool->reducer == kernel::Reducer::Max);
  return picks && std::ranges::all_of(value.node->operands, [](const Value& operand) {
           return is_dequantized(operand) && grid_of(operand).is_ordinary();
         });
}

// x times a positive number, if that can go into the scales and biases that x is made with.
Value rescaled(Builder& build, Value x, double factor, int depth = 0) {
  constexpr int kDeepest = 4;
  const auto times = [&](Value repeated) {
    return broadcast_to(build, map(build, Fn::Mul, before_broadcast(repeated), factor), x.shape());
  };
  const auto is_repeated = [](Value value) { return value.made_by<Broadcast>() != nullptr; };
  if (is_repeated(x) && constant_of(x.operand(0)) != nullptr) return times(x);
  if (is_dequantized(x) && grid_of(x).is_uniform()) {
    return build(Dequantize{}, {x.operand(0), times(x.operand(1)), x.operand(2)});
  }
  if (is_map(x, Fn::Mul) && is_repeated(x.operand(1))) {
    return map(build, Fn::Mul, {x.operand(0), times(x.operand(1))});
  }
  if (depth == kDeepest || !(is_map(x, Fn::Add) || is_map(x, Fn::Max) || is_map(x, Fn::Min)))
    return {};
  const Value a = rescaled(build, x.operand(0), factor, depth + 1);
  const Value b = a ? rescaled(build, x.operand(1), factor, depth + 1) : Value();
  if (!b) return {};
  const bool is_fused = is_map(x, Fn::Add) && is_map(a, Fn::Mul);
  return is_fused ? map(build, Fn::Fma, {a.operand(0), a.operand(1), b})
                  : build(x.node->op, {a, b});
}

// The codes of x on an ordinary grid. After a matmul or a convolution, whose result is rounded
// otherwise than the model's floats anyway, a product stands for the division, which takes twenty
// times as long.
Value quantize_early(Builder& build, Value x, const Grid& grid, bool follows_product) {
  if (is_dequantized(x)) {
    const Grid own = grid_of(x);
    if (own.zero.dtype() == grid.zero.dtype() && scalar_of(own.scale) == scalar_of(grid.scale) &&
        scalar_of(own.zero) == scalar_of(grid.zero)) {
      return x.operand(0);
    }
  }
  if (picks_codes(x)) {
    std::vector<Value> operands = x.node->operands;
    for (Value& operand : operands) operand = quantize_early(build, operand, grid, follows_product);
    return build(x.node->op, std::move(operands));
  }
  if (!follows_product) return grid.apply(build, Quantize{}, x);
  Grid whole_steps = grid;
  whole_steps.scale = scalar(build, DType::F32, 1);
  const double inverse = 1 / scalar_of(grid.scale).value_or(1);
  const Value steps = rescaled(build, x, inverse);
  return whole_steps.apply(build, Quantize{}, steps ? steps : map(build, Fn::Mul, x, inverse));
}

// What dequantising gives back of codes that were just made, with no way through 8 bits.
Value round_in_floats(Builder& build, Value codes, const Grid& grid) {
  if (codes.made_by<Quantize>() == nullptr || !grid.is_ordinary()) return {};
  const double zero = scalar_of(grid.zero).value_or(0);
  if (scalar_of(codes.operand(1)) != 1 || scalar_of(codes.operand(2)) != zero) return {};
  const double first = is_signed(codes.dtype()) ? INT8_MIN : 0;
  const Value least = scalar(build, DType::F32, first - zero);
  Value steps = codes.operand(0);
  steps = map(build, Fn::Select, {map(build, Fn::Less, {least, steps}), steps, least});
  steps = map(build, Fn::Min, steps, first + UINT8_MAX - zero);
  return map(build, Fn::Mul, {map(build, Fn::Round, {steps}), grid.scale});
}

// By position: the dequantised values that, with their codes, are only steps in the epilogue of one
// product, and so will not be stored.
std::vector<bool> find_passing_values(const Function& function) {
  std::vector<int> latest(function.nodes.size(), -1);  // Of the products that a value follows.
  for (const auto& node : function.nodes) {
    int& own = latest[node->position];
    for (const Value& operand : node->operands) own = std::max(own, latest[operand.node->position]);
    if (is_product(*node)) own = node->position;
  }
  const Uses uses(function);
  const auto users = find_users(function);
  std::vector<bool> is_passing(function.nodes.size());
  for (const auto& node : function.nodes) {
    if (node->op.as<Dequantize>() == nullptr) continue;
    const auto goes_on = [&](const Node* user) {
      return user->op.as<Map>() != nullptr && latest[user->position] == latest[node->position];
    };
    is_passing[node->position] =
        uses.count(node->operands[0]) == 1 && std::ranges::all_of(users[node->position], goes_on);
  }
  return is_passing;
}

Value scaled(Builder& build, Value sums, Value first_scale, Value second_scale) {
  const Value scale = map(build, Fn::Mul, {first_scale, second_scale});
  return map(build, Fn::Mul,
             {cast(build, sums, DType::F32), broadcast_to(build, scale, sums.shape())});
}

bool is_short(const Dim& terms) { return terms.range().max <= kLongestSum; }

Value multiply_codes(Builder& build, Value a, Value b) {
  const Grid left = grid_of(a);
  const Grid right = grid_of(b);
  const Dim& depth = b.shape()[b.rank() - 2];
  if (!left.is_same_along(a.rank() - 1) || !right.is_same_along(b.rank() - 2) || !is_short(depth)) {
    return {};
  }
  return scaled(build, integer_matmul(build, codes_of(a), codes_of(b)), left.scale, right.scale);
}

Value convolve_codes(Builder& build, const Conv& conv, Value image, Value filters) {
  const Grid grid = grid_of(filters);
  for (int axis = 1; axis < filters.rank(); ++axis) {
    if (!grid.is_same_along(axis)) return {};
  }
  if (!grid_of(image).is_uniform() || !is_short(product(std::span(filters.shape()).subspan(1)))) {
    return {};
  }
  const Value sums = integer_conv(build, conv, codes_of(image), codes_of(filters));
  return scaled(build, sums, grid_of(image).scale, move_axis(build, grid.scale, 0, 1));
}

// They take constant, symmetric weights, terms in whole vectors, and padding that is zeros.
bool suits_tensor_cores(const Op& op, Value x, Value weights) {
  constexpr int kVector = 16;
  const Codes codes = codes_of(weights);
  const int middle = is_signed(codes.values.dtype()) ? 0 : -INT8_MIN;
  if (constant_of(codes.values) == nullptr || !is_all(codes.zero, middle)) return false;
  const auto* conv = op.as<Conv>();
  if (conv == nullptr) return weights.rank() == 2 && weights.shape()[0] % kVector == 0;
  const Shape none(conv->window.before.size(), 0);
  const bool is_padded = conv->window.before != none || conv->window.after != none;
  return weights.shape()[1] % kVector == 0 && (!is_padded || is_all(codes_of(x).zero, 0));
}

Value as_integer_product(Builder& build, const Op& op, const std::vector<Value>& operands,
                         CodeProducts products) {
  if (operands.size() != 2 || !std::ranges::all_of(operands, is_dequantized)) return {};
  if (products == CodeProducts::None || (products == CodeProducts::OnTensorCores &&
                                         !suits_tensor_cores(op, operands[0], operands[1]))) {
    return {};
  }
  if (const auto* conv = op.as<Conv>())
    return convolve_codes(build, *conv, operands[0], operands[1]);
  return op.as<MatMul>() != nullptr ? multiply_codes(build, operands[0], operands[1]) : Value();
}

Function keep_codes(const Function& function, CodeProducts products) {
  std::vector<bool> follows_product(function.nodes.size());
  const std::vector<bool> is_passing = find_passing_values(function);
  const auto replace = [&](Builder& build, const Node& node, const std::vector<Value>& operands) {
    if (is_passing[node.position] && follows_product[node.position]) {
      return round_in_floats(build, operands[0], Grid(operands));
    }
    if (node.op.is_view() || node.op.as<Gather>() != nullptr) {
      return move_codes(build, node.op, operands);
    }
    if (node.op.as<Quantize>() != nullptr) {
      const Value weights = work_out(build, operands, quantize_weights);
      if (weights || !Grid(operands).is_ordinary()) return weights;
      return quantize_early(build, operands[0], Grid(operands), follows_product[node.position]);
    }
    if (is_product(node)) follows_product[node.position] = true;
    return as_integer_product(build, node.op, operands, products);
  };
  return rebuild(function, [&](Builder& build, const Node& node,
                               const std::vector<Value>& operands) {
    follows_product[node.position] = std::ranges::any_of(node.operands, [&](const Value& operand) {
      return follows_product[operand.node->position];
    });
    const Value value = replace(build, node, operands);
    return value ? spelled_as(build, value, node.results[0].shape) : value;
  });
}

Function work_out_weights(const Function& function) {
  return rebuild(
      function, [](Builder& build, const Node& node, const std::vector<Value>& operands) {
        return node.op.as<Dequantize>() != nullptr ? work_out(build, operands, dequantize_weights)
                                                   : Value();
      });
}

}  // namespace

Function propagate_quantization(const Function& function, CodeProducts products) {
  return remove_dead_code(work_out_weights(remove_dead_code(keep_codes(function, products))));
}

}  // namespace lissom::passes
