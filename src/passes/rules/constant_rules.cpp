// What is known at compile time becomes a constant, unless that means arithmetic on weights.
#include <algorithm>
#include <numeric>

#include "graph/ops/assemble.h"
#include "graph/ops/cache.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/quantization.h"
#include "graph/ops/sources.h"
#include "graph/ops/views.h"
#include "interpret/interpret.h"
#include "passes/match.h"
#include "passes/rules/reshape_groups.h"
#include "passes/rules/rule.h"

namespace lissom::passes {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

// The most steps that the interpreter is asked to take for a reduction or a contraction.
constexpr int64_t kMostFoldingSteps = 16 * kSmallConstant;

Value known_elements(Rewriter& make, const Value& value) {
  const Type& type = value.type();
  if (!type.elements || value.made_by<Constant>() != nullptr) return {};
  if (value.made_by<Broadcast>() != nullptr && !type.elements->empty()) return {};
  const auto sizes = static_sizes(type.shape);
  if (!sizes) return {};
  const auto numbers = static_sizes(*type.elements);
  if (!numbers) {
    if (value.made_by<Sizes>() != nullptr) return {};
    return make(Sizes{.dtype = type.dtype, .shape = *sizes, .elements = *type.elements});
  }
  Tensor tensor(type.dtype, *sizes);
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set_int(i, (*numbers)[i]);
  return make(Constant{std::move(tensor)});
}

Value transpose_constant(Rewriter& make, const Transpose& transpose, const Value& value) {
  const Tensor* tensor = constant_of(value.operand(0));
  if (tensor == nullptr) return {};
  Tensor::Sizes shape;
  Tensor::Sizes strides;
  for (const int64_t axis : transpose.perm) {
    shape.push_back(tensor->shape()[axis]);
    strides.push_back(tensor->strides()[axis]);
  }
  return make(Constant{tensor->view(std::move(shape), std::move(strides))});
}

Value slice_constant(Rewriter& make, const Slice& slice, const Value& value) {
  const Tensor* tensor = constant_of(value.operand(0));
  if (tensor == nullptr || !slice.start.is_constant() || !slice.count.is_constant()) return {};
  Tensor::Sizes shape = tensor->shape();
  Tensor::Sizes strides = tensor->strides();
  const int64_t count = slice.count.value();
  const int64_t offset = count > 0 ? slice.start.value() * strides[slice.axis] : 0;
  shape[slice.axis] = count;
  if (count > 1) strides[slice.axis] *= slice.step;
  return make(Constant{tensor->view(std::move(shape), std::move(strides), offset)});
}

Value bitcast_constant(Rewriter& make, const Bitcast& bitcast, const Value& value) {
  const Tensor* tensor = constant_of(value.operand(0));
  if (tensor == nullptr || bitcast.to == DType::Bool) return {};  // A bool must hold 0 or 1.
  const Tensor seen(bitcast.to, tensor->shape(), tensor->storage());
  return make(Constant{seen.view(tensor->shape(), tensor->strides())});
}

// There are such strides when each group of axes steps evenly through memory.
std::optional<Tensor::Sizes> strides_as(const Tensor& tensor, const Tensor::Sizes& shape) {
  Tensor::Sizes strides = dense_strides(shape);
  if (tensor.is_dense()) return strides;
  const Shape before(tensor.shape().begin(), tensor.shape().end());
  for (const auto& [from, to] : reshape_groups(before, Shape(shape.begin(), shape.end()))) {
    for (size_t i = 1; i < from.size(); ++i) {
      const int64_t span = tensor.strides()[from[i]] * tensor.shape()[from[i]];
      if (tensor.strides()[from[i - 1]] != span) return {};
    }
    int64_t stride = tensor.strides()[from.back()];
    for (size_t i = to.size(); i-- > 0; stride *= shape[to[i]]) strides[to[i]] = stride;
  }
  return strides;
}

// Where no view will do, one copy now saves a kernel in every run.
Value reshape_constant(Rewriter& make, const Reshape& reshape, const Value& value) {
  const Tensor* tensor = constant_of(value.operand(0));
  const auto shape = static_sizes(reshape.shape);
  if (tensor == nullptr || !shape) return {};
  const auto strides = strides_as(*tensor, *shape);
  return make(Constant{strides ? tensor->view(*shape, *strides) : tensor->reshaped(*shape)});
}

// Filters are padded to a multiple of their stride, and only constant ones are packed.
Value pad_constant(Rewriter& make, const Pad& pad, const Value& value) {
  constexpr int64_t kMostGrowth = 8;
  const Tensor* tensor = constant_of(value.operand(0));
  const Tensor* fill = constant_of(value.operand(1));
  const auto shape = static_sizes(value.shape());
  const auto before = static_sizes(pad.before);
  if (tensor == nullptr || fill == nullptr || !shape || !before) return {};
  if (*fill != Tensor(fill->dtype(), {}) || tensor->count() == 0) return {};
  if (value.type().count().value() > kMostGrowth * tensor->count()) return {};
  Tensor padded(tensor->dtype(), *shape);
  const int64_t offset =
      std::inner_product(before->begin(), before->end(), padded.strides().begin(), int64_t{0});
  padded.view(tensor->shape(), padded.strides(), offset).copy_from(*tensor);
  return make(Constant{std::move(padded)});
}

// A constant, or a broadcast of one to static sizes, which is seen through strides of zero.
std::optional<Tensor> as_tensor(const Value& value) {
  const Tensor* tensor = constant_of(before_broadcast(value));
  const auto shape = static_sizes(value.shape());
  if (tensor == nullptr || !shape) return {};
  Tensor::Sizes strides = tensor->strides();
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (tensor->shape()[axis] == 1) strides[axis] = 0;
  }
  return tensor->view(*shape, std::move(strides));
}

// Whether an element of the result is made from one element of each operand at most.
bool is_pointwise(const Op& op) {
  return op.is_view() || op.as<Map>() != nullptr || op.as<Cast>() != nullptr ||
         op.as<Bitcast>() != nullptr || op.as<Concat>() != nullptr || op.as<Pad>() != nullptr ||
         op.as<Gather>() != nullptr || op.as<Quantize>() != nullptr;
}

Value evaluate_small(Rewriter& make, const Value& value) {
  const Node& node = *value.node;
  if (node.operands.empty() || value.made_by<Broadcast>() != nullptr) return {};
  if (value.made_by<Dequantize>() != nullptr) return {};  // An integer product may want the codes.
  if (value.made_by<Cache>() != nullptr) return {};
  std::vector<Tensor> operands;
  for (const Value& operand : node.operands) {
    std::optional<Tensor> tensor = as_tensor(operand);
    if (!tensor) return {};
    operands.push_back(std::move(*tensor));
  }
  if (!all_constant(sizes_in(node.op))) return {};
  const int64_t count = value.type().count().value();
  if (count > kSmallConstant) return {};
  const int64_t longest_sum = kMostFoldingSteps / std::max<int64_t>(count, 1);
  const auto is_costly = [&](const Tensor& operand) { return operand.count() > longest_sum; };
  if (!is_pointwise(node.op) && std::ranges::any_of(operands, is_costly)) return {};
  return make(Constant{interpret::evaluate(node, operands)});
}

}  // namespace

std::vector<Rule> constant_rules() {
  return {
      {"known elements", known_elements},
      {"transpose of a constant", on(transpose_constant)},
      {"slice of a constant", on(slice_constant)},
      {"reshape of a constant", on(reshape_constant)},
      {"bitcast of a constant", on(bitcast_constant)},
      {"zeros around a constant", on(pad_constant)},
      {"evaluate a small node", evaluate_small},
  };
}

}  // namespace lissom::passes
