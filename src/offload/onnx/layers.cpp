// Convolutions, pools, reductions and softmax.
#include <limits>

#include "offload/onnx/writer.h"

namespace lissom::offload {
namespace {

using graph::Value;
using kernel::Reducer;
using passes::before_broadcast;
using passes::is_map;
using Fn = kernel::Function;

// The axis, if `statistic` repeats this reduction of x over just one.
std::optional<int64_t> reduced_axis(Value statistic, Reducer reducer, Value x) {
  statistic = before_broadcast(statistic);
  const auto* reduce = statistic.made_by<graph::Reduce>();
  if (reduce == nullptr || reduce->reducer != reducer || reduce->axes.size() != 1) return {};
  return statistic.operand(0) == x ? std::optional(reduce->axes[0]) : std::nullopt;
}

}  // namespace

Name Writer::write_softmax(const Node& node) {
  const Value weights = node.operands[0];
  if (!is_map(weights, Fn::Exp) || !is_map(weights.operand(0), Fn::Sub)) return {};
  const Value x = weights.operand(0).operand(0);
  const auto axis = reduced_axis(node.operands[1], Reducer::Sum, weights);
  if (!axis || reduced_axis(weights.operand(0).operand(1), Reducer::Max, x) != axis) return {};
  return out_("Softmax", {name_of(x)}, {{"axis", *axis}});
}

Name Writer::write_biased_conv(const Node& node) {
  const Value sums = node.operands[0];
  const Tensor* bias = passes::constant_of(before_broadcast(node.operands[1]));
  if (sums.made_by<graph::Conv>() == nullptr || uses_.count(sums) != 1 || bias == nullptr)
    return {};
  if (bias->count() != bias->shape()[1] || sums.shape()[1] != bias->count()) return {};
  return write_conv(*sums.node, out_.constant(bias->view({bias->count()}, {bias->strides()[1]})));
}

Name Writer::write_conv(const Node& node, const Name& bias) {
  const graph::Conv& conv = *node.op.as<graph::Conv>();
  const Value filters = node.operands[1];
  const Shape size(filters.shape().begin() + 2, filters.shape().end());
  onnx::Attributes attributes = {{"group", conv.groups},
                                 {"kernel_shape", *passes::static_sizes(size)},
                                 {"dilations", conv.window.dilations}};
  const Shape no_limit(size.size(), std::numeric_limits<int32_t>::max());
  std::vector<Name> in = {pad_for(conv.window, no_limit, node.operands[0], 0, attributes),
                          name_of(filters)};
  if (!bias.empty()) in.push_back(bias);
  return out_("Conv", std::move(in), std::move(attributes));
}

// A sum is a mean that counts the padding, times the window's size.
Name Writer::write_pool(const Node& node, const graph::Pool& pool) {
  const bool is_sum = pool.reducer == Reducer::Sum;
  const Shape size(pool.size.begin(), pool.size.end());
  onnx::Attributes attributes = {{"kernel_shape", pool.size}};
  const double fill = is_sum ? 0 : -std::numeric_limits<double>::infinity();
  const Name x = pad_for(pool.window, size, node.operands[0], fill, attributes);
  if (!is_sum) return out_("MaxPool", {x}, std::move(attributes));
  attributes["count_include_pad"] = int64_t{1};
  const Name means = out_("AveragePool", {x}, std::move(attributes));
  const auto count = static_cast<double>(product(size).value());
  return out_("Mul", {means, out_.scalar(node.results[0].dtype, count)});
}

// Sets the strides, and gives the image. Padding is an attribute if it is known and lies below the
// limits, and else is part of the image.
Name Writer::pad_for(const graph::Window& window, const Shape& limits, Value x, double fill,
                     onnx::Attributes& attributes) {
  attributes["strides"] = window.strides;
  std::vector<int64_t> pads;
  for (const Shape* side : {&window.before, &window.after}) {
    for (size_t i = 0; i < side->size(); ++i) {
      const Dim& amount = (*side)[i];
      if (amount.is_constant() && less_equal(0, amount) * less(amount, limits[i]) == 1) {
        pads.push_back(amount.value());
      }
    }
  }
  if (pads.size() == 2 * limits.size()) {
    attributes["pads"] = pads;
    return name_of(x);
  }
  Shape before = window.before;
  Shape after = window.after;
  for (Shape* side : {&before, &after}) side->insert(side->begin(), 2, 0);
  return pad(name_of(x), std::move(before), after, out_.scalar(x.dtype(), fill));
}

Name Writer::write_reduce(const Node& node, const graph::Reduce& reduce) {
  const char* op_type = reduce.reducer == Reducer::Sum       ? "ReduceSum"
                        : reduce.reducer == Reducer::Product ? "ReduceProd"
                        : reduce.reducer == Reducer::Min     ? "ReduceMin"
                                                             : "ReduceMax";
  const Value x = node.operands[0];
  const Name axes = out_.integers(reduce.axes);
  if (x.dtype() != DType::Bool) return out_(op_type, {name_of(x), axes});
  return out_.cast(out_(op_type, {out_.cast(name_of(x), DType::I32), axes}), DType::Bool);
}

}  // namespace lissom::offload
