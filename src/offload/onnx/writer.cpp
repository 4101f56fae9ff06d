// The choice among the primitives, and those that only move elements.
#include "offload/onnx/writer.h"

#include <algorithm>

#include "base/error.h"
#include "graph/ops/quantization.h"
#include "graph/ops/sources.h"
#include "graph/origin.h"

namespace lissom::offload {

Writer::Writer(Draft& draft, SizeWriter& sizes, const graph::Function& region)
    : out_(draft), sizes_(sizes), uses_(region) {}

void Writer::write(const Node& node) {
  if (node.results.empty()) return;  // Checks are the runtime's.
  const std::vector<std::string_view> labels = graph::node_names(node.origin);
  out_.set_label(std::string(labels.empty() ? "" : labels[0]));
  names_[node.result()] = translate(node);
}

Name Writer::translate(const Node& node) {
  using namespace graph;  // NOLINT(google-build-using-namespace)
  const Op& op = node.op;
  const Shape& shape = node.results[0].shape;
  const std::vector<Name> in = operands_of(node);
  if (const auto* input = op.as<Input>()) return input->label;
  if (const auto* constant = op.as<Constant>()) return out_.constant(constant->value);
  if (const auto* sizes = op.as<Sizes>()) {
    return out_.cast(reshape(sizes_.vector(sizes->elements), shape), sizes->dtype);
  }
  if (const auto* iota = op.as<Iota>()) {
    return out_("Range", {out_.scalar(DType::I64, 0), reshape(sizes_(iota->count), {}),
                          out_.scalar(DType::I64, 1)});
  }
  if (const auto* map = op.as<Map>()) return write_map(node, map->function);
  if (op.as<Cast>() != nullptr) return write_cast(node);
  if (op.as<Quantize>() != nullptr) return write_quantization(node, "QuantizeLinear");
  if (op.as<Dequantize>() != nullptr) return write_quantization(node, "DequantizeLinear");
  if (op.as<MatMul>() != nullptr) return out_("MatMul", in);
  if (op.as<Conv>() != nullptr) return write_conv(node, {});
  if (const auto* pool = op.as<Pool>()) return write_pool(node, *pool);
  if (const auto* reduce = op.as<Reduce>()) return write_reduce(node, *reduce);
  if (const auto* concat = op.as<Concat>()) return out_("Concat", in, {{"axis", concat->axis}});
  if (const auto* amounts = op.as<Pad>()) return pad(in[0], amounts->before, amounts->after, in[1]);
  if (const auto* gather = op.as<Gather>()) return write_gather(node, gather->axis);
  if (const auto* slice = op.as<Slice>()) return write_slice(node, *slice);
  if (const auto* order = op.as<Transpose>()) return out_("Transpose", in, {{"perm", order->perm}});
  if (op.as<Reshape>() != nullptr) return reshape(in[0], shape);
  if (op.as<Broadcast>() != nullptr) return write_broadcast(node);
  ensure(op.as<MatchCast>() != nullptr, "{} cannot be written as ONNX", op.name());
  return in[0];
}

std::vector<Name> Writer::operands_of(const Node& node) const {
  std::vector<Name> names;
  names.reserve(node.operands.size());
  for (const Value operand : node.operands) names.push_back(name_of(operand));
  return names;
}

// A single unknown size is left to follow from the others.
Name Writer::reshape(const Name& x, const Shape& shape) {
  Shape sizes = shape;
  const auto is_unknown = [](const Dim& size) { return !size.is_constant(); };
  if (std::ranges::count_if(sizes, is_unknown) == 1 && std::ranges::count(sizes, Dim(0)) == 0) {
    std::ranges::replace_if(sizes, is_unknown, Dim(-1));
    return out_("Reshape", {x, sizes_.vector(sizes)});
  }
  return out_("Reshape", {x, sizes_.vector(sizes)}, {{"allowzero", int64_t{1}}});
}

Name Writer::pad(const Name& x, Shape before, const Shape& after, const Name& fill) {
  before.insert(before.end(), after.begin(), after.end());
  return out_("Pad", {x, sizes_.vector(before), fill});
}

Name Writer::write_broadcast(const Node& node) {
  const Value x = node.operands[0];
  Shape shape = node.results[0].shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (shape[axis] == x.shape()[axis]) shape[axis] = 1;
  }
  return out_("Expand", {name_of(x), sizes_.vector(shape)});
}

// Going backwards, the end may lie before element 0, which only a count from the back can say.
Name Writer::write_slice(const Node& node, const graph::Slice& slice) {
  const Value x = node.operands[0];
  const Dim start = slice.step < 0 ? max(slice.start, 0) : slice.start;
  const Dim end = start + slice.count * slice.step - (slice.step < 0 ? x.shape()[slice.axis] : 0);
  return out_("Slice", {name_of(x), sizes_(start), sizes_(end), out_.integers({slice.axis}),
                        out_.integers({slice.step})});
}

// Several axes become one.
Name Writer::write_gather(const Node& node, int64_t axis) {
  const Value x = node.operands[0];
  if (node.operands.size() == 2) return out_("Gather", operands_of(node), {{"axis", axis}});
  const Name zero = out_.scalar(DType::I64, 0);
  Shape merged(x.shape().begin(), x.shape().begin() + axis);
  merged.emplace_back(1);
  Name position = zero;
  auto size = x.shape().begin() + axis;
  for (const Value operand : std::span(node.operands).subspan(1)) {
    const Name count = reshape(sizes_(*size), {});
    const Name index = out_.cast(name_of(operand), DType::I64);
    const Name skipped = out_("Where", {out_("Less", {index, zero}), count, zero});
    position = out_("Add", {out_("Mul", {position, count}), out_("Add", {index, skipped})});
    merged.back() *= *size++;
  }
  merged.insert(merged.end(), size, x.shape().end());
  return out_("Gather", {reshape(name_of(x), merged), position}, {{"axis", axis}});
}

}  // namespace lissom::offload
