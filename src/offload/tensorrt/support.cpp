#include "offload/tensorrt/support.h"

#include <algorithm>
#include <map>

#include "base/str.h"
#include "graph/ops/assemble.h"
#include "graph/ops/contractions.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/quantization.h"
#include "graph/ops/sources.h"
#include "graph/ops/views.h"
#include "offload/fewer_axes.h"
#include "passes/match.h"

namespace lissom::offload::tensorrt {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)
using Fn = kernel::Function;
using kernel::Reducer;
using Refusal = std::string;

bool is_usual(DType dtype) {
  using enum DType;
  return dtype == F32 || is_half(dtype) || dtype == I32 || dtype == I64 || dtype == Bool;
}

bool is_static(std::span<const Dim> sizes) { return std::ranges::all_of(sizes, &Dim::is_constant); }

Refusal types(const Node& node) {
  std::vector<Type> all = node.results;
  for (const Value operand : node.operands) all.push_back(operand.type());
  for (const Type& type : all) {
    if (!is_usual(type.dtype)) return str("TensorRT does not compute in {}", type.dtype);
  }
  return {};
}

Refusal floats(const Node& node) {
  const DType dtype = node.operands[0].dtype();
  return is_float(dtype) ? types(node) : str("TensorRT has no {} of {}", spelling(node.op), dtype);
}

Refusal map(const Node& node) {
  const DType dtype = node.operands.back().dtype();
  switch (node.op.as<Map>()->function) {
    case Fn::Not:
    case Fn::And:
    case Fn::Or:
    case Fn::Xor:
    case Fn::ShiftLeft:
    case Fn::ShiftRight: return dtype == DType::Bool ? "" : "TensorRT has no operations on bits";
    case Fn::Pow: return floats(node);
    default: return types(node);
  }
}

// TensorRT takes u8 only from its inputs to floats.
Refusal cast(const Node& node) {
  const Value x = node.operands[0];
  const bool is_image = x.dtype() == DType::U8 && x.made_by<Constant>() == nullptr;
  return is_image && node.results[0].dtype == DType::F32 ? "" : types(node);
}

// The zero point of a quantize or a dequantize is repeated, but never reaches TensorRT that way.
Refusal broadcast(const Node& node) {
  return passes::constant_of(node.operands[0]) != nullptr && node.results[0].dtype == DType::I8
             ? ""
             : types(node);
}

Refusal window(const Node& node) {
  const Value x = node.operands[0];
  if (x.rank() < 3 || x.rank() > 5) return "TensorRT's windows have 1, 2 or 3 dimensions";
  if (!x.shape()[1].is_constant()) return "TensorRT must know the number of channels";
  return floats(node);
}

Refusal conv(const Node& node) {
  return is_static(node.operands[1].shape()) ? window(node)
                                             : "TensorRT must know the filters' shape";
}

Refusal pool(const Node& node) {
  const Pool& op = *node.op.as<Pool>();
  if (op.reducer != Reducer::Max && op.reducer != Reducer::Sum) {
    return str("TensorRT has no pool by {}", op.reducer);
  }
  const auto is_dilated = [](int64_t dilation) { return dilation != 1; };
  if (std::ranges::any_of(op.window.dilations, is_dilated)) return "TensorRT has no dilated pools";
  return window(node);
}

template <class Test>
bool all_elements(const Tensor& tensor, const Test& holds) {
  for (int64_t i = 0; i < tensor.count(); ++i) {
    if (!holds(tensor.get_float(i))) return false;
  }
  return true;
}

Refusal quantization(const Node& node) {
  const Value x = node.operands[0];
  const Tensor* scale = passes::constant_of(passes::before_broadcast(node.operands[1]));
  const Tensor* zero = passes::constant_of(passes::before_broadcast(node.operands[2]));
  if (scale == nullptr || zero == nullptr) return "TensorRT needs constant scales and zero points";
  if (zero->dtype() != DType::I8 || !all_elements(*zero, [](double code) { return code == 0; })) {
    return "TensorRT's codes are i8, with a zero point of 0";
  }
  if (!all_elements(*scale, [](double step) { return step > 0; }))
    return "TensorRT's scales are positive";
  if (x.rank() == 0) return "TensorRT quantises no scalars";
  const Value source = x.made_by<Quantize>() != nullptr ? x.operand(0) : x;
  const bool is_per_channel = std::ranges::count(scale->shape(), scale->count()) == 1;
  if (scale->count() == 1 || (is_per_channel && passes::constant_of(source) != nullptr)) return {};
  return "TensorRT takes one scale for an activation, and one for each channel of a weight";
}

}  // namespace

std::string refusal_of(const Node& node) {
  static const std::map<std::string_view, Refusal (*)(const Node&)> conditions = {
      {Map::name, map},
      {Cast::name, cast},
      {MatMul::name, floats},
      {Attention::name, floats},
      {Conv::name, conv},
      {Pool::name, pool},
      {Reduce::name, types},
      {Concat::name, types},
      {Pad::name, types},
      {Gather::name, types},
      {Iota::name, types},
      {Reshape::name, types},
      {Transpose::name, types},
      {Slice::name, types},
      {MatchCast::name, types},
      {Broadcast::name, broadcast},
      {Quantize::name, quantization},
      {Dequantize::name, quantization},
  };
  const auto found = conditions.find(node.op.name());
  if (found == conditions.end()) return str("TensorRT has no {}", spelling(node.op));
  const auto is_too_deep = [](Value value) { return value.rank() > kHighestRank; };
  if (is_too_deep(node.result()) || std::ranges::any_of(node.operands, is_too_deep)) {
    return str("TensorRT's tensors have at most {} axes", kHighestRank);
  }
  return found->second(node);
}

}  // namespace lissom::offload::tensorrt
