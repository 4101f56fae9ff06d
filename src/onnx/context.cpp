#include "onnx/context.h"

#include <algorithm>
#include <numeric>

#include "graph/ops/sources.h"
#include "onnx/facts.h"
#include "onnx/limits.h"
#include "onnx/operators.h"

namespace lissom::onnx {

Context::Context(Surroundings& shared, const Node& node, int64_t opset, std::vector<Value> inputs,
                 const ImportGraph& import_graph)
    : build(shared.build),
      opset(opset),
      seed(shared.seed),
      facts_(shared.facts),
      import_graph_(import_graph),
      node_(node),
      inputs_(std::move(inputs)) {}

std::vector<Value> Context::run(const Operator& entry) && {
  if (entry.is_elementwise) broadcast_rank_ = 0;
  std::vector<Value> results = entry.import(*this).values;
  refuse_unused();
  for (Value& result : results) {
    if (broadcast_rank_ && !broadcast_rank_->is_constant())
      result = facts_.unpadded(result, *broadcast_rank_);
  }
  return results;
}

Value Context::any_input(int index) {
  if (!has_input(index)) fail("input {} is missing", index);
  used_inputs_.insert(index);
  return inputs_[index];
}

Formula Context::input(int index) {
  const Value value = any_input(index);
  if (!value.type().form.is_tensor())
    fail("\"{}\" must be a tensor, got {}", node_.inputs[index], value.type());
  if (!broadcast_rank_) return with_rank(value);
  broadcast_rank_ = max(*broadcast_rank_, facts_.rank(value));
  return {build, facts_.padded(value)};
}

Formula Context::with_rank(Value tensor) { return {build, facts_.with_decided_rank(tensor)}; }

Formula Context::as_scalar(Value tensor) {
  return {build, reshape(build, facts_.padded(tensor), {})};
}

Shape Context::sizes(int index, std::optional<int64_t> count) {
  const graph::Type& type = any_input(index).type();
  if (!type.form.is_tensor() || (!is_integer(type.dtype) && type.dtype != DType::Bool)) {
    fail("\"{}\" must hold integers, got {}", node_.inputs[index], type);
  }
  return sizes_of(inputs_[index], count);
}

Shape Context::sizes_of(Value tensor, std::optional<int64_t> count) {
  tensor = facts_.padded(tensor);
  const Dim own = tensor.type().count();
  if (count) build.require(equal(own, *count), "expected {} elements, got {}", {*count, own});
  const int64_t length = count ? *count : decide(own, 0, kHighestRank);
  if (!count && length > kLongestList) {
    fail("a list of sizes or axes may have at most {} elements, not {}", kLongestList, length);
  }
  return facts_.elements(tensor, length);
}

int64_t Context::decide(const Dim& size, int64_t least, int64_t most) {
  return facts_.decide(size, {least, most});
}

std::vector<Value> Context::choose(std::vector<graph::Case> cases) {
  return facts_.choose(std::move(cases));
}

std::vector<Value> Context::import_graph(std::string_view attribute,
                                         const std::vector<Value>& inputs) {
  return import_graph_(*get<Subgraph>(attribute), inputs);
}

std::optional<Tensor> Context::try_constant(int index) { return facts_.fold(any_input(index)); }

template <class T>
T Context::get(std::string_view name, std::optional<T> otherwise) {
  const auto found = node_.attributes.find(name);
  if (found == node_.attributes.end()) {
    if (!otherwise) fail("the attribute {} is missing", name);
    return *otherwise;
  }
  used_attributes_.emplace(name);
  if (const auto* value = std::get_if<T>(&found->second)) return *value;
  if (const auto* other = std::get_if<Unsupported>(&found->second)) {
    fail("the attribute {}: {} is not supported", name, other->what);
  }
  fail("the attribute {} is of the wrong type", name);
}

template int64_t Context::get(std::string_view, std::optional<int64_t>);
template double Context::get(std::string_view, std::optional<double>);
template Integers Context::get(std::string_view, std::optional<Integers>);
template std::vector<double> Context::get(std::string_view, std::optional<std::vector<double>>);
template Tensor Context::get(std::string_view, std::optional<Tensor>);
template std::string Context::get(std::string_view, std::optional<std::string>);
template std::vector<std::string> Context::get(std::string_view,
                                               std::optional<std::vector<std::string>>);
template StringTensor Context::get(std::string_view, std::optional<StringTensor>);
template Subgraph Context::get(std::string_view, std::optional<Subgraph>);
template Input Context::get(std::string_view, std::optional<Input>);

std::string Context::choice(std::string_view name, const std::vector<std::string>& supported) {
  std::string value = get<std::string>(name, supported[0]);
  if (std::ranges::find(supported, value) == supported.end()) {
    fail("{}=\"{}\" is not supported; it may be {}", name, value, join(supported));
  }
  return value;
}

DType Context::dtype(std::string_view name, std::optional<DType> otherwise) {
  if (otherwise && !has(name)) return *otherwise;
  const std::variant<Unsupported, DType> type = element_type(integer(name));
  if (const auto* other = std::get_if<Unsupported>(&type)) fail("{} is not supported", other->what);
  return std::get<DType>(type);
}

std::optional<Shape> Context::attribute_or_input(std::string_view name, int index) {
  if (has_input(index)) return sizes(index);
  if (!has(name)) return std::nullopt;
  const auto values = get<Integers>(name);
  return Shape(values.begin(), values.end());
}

void Context::refuse_unused() const {
  for (const auto& [name, value] : node_.attributes) {
    if (!used_attributes_.contains(name)) fail("the attribute {} is not supported", name);
  }
  for (int i = 0; i < input_count(); ++i) {
    if (has_input(i) && !used_inputs_.contains(i)) {
      fail("input {} (\"{}\") is not supported", i, node_.inputs[i]);
    }
  }
}

Value value_of(graph::Builder& build, const Initializer& initializer) {
  if (const auto* other = std::get_if<Unsupported>(&initializer))
    fail("{} is not supported", other->what);
  if (const auto* tensor = std::get_if<Tensor>(&initializer))
    return build(graph::Constant{*tensor});
  const auto& [sizes, elements] = std::get<StringTensor>(initializer);
  const Shape shape(sizes.begin(), sizes.end());
  return call_external(build, "strings", {}, {DType::String, shape}, shape, elements);
}

int64_t normalize_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("there is no axis {} among {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Integers normalize_axes(const Shape& axes, int64_t rank) {
  Integers normalized;
  for (const int64_t given : constants_in(axes)) {
    const int64_t axis = normalize_axis(given, rank);
    if (std::ranges::count(normalized, axis) > 0) fail("the axes {} repeat", axes);
    normalized.push_back(axis);
  }
  return normalized;
}

Integers axes_between(int64_t first, int64_t end) {
  Integers axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Integers constants_in(const Shape& sizes) {
  Integers values;
  for (const Dim& size : sizes) {
    if (!size.is_constant()) fail("{} is supported only as a constant", sizes);
    values.push_back(size.value());
  }
  return values;
}

Formula positions(Context& cx, const Dim& count, int64_t axis, int rank) {
  return cx(along_axis(cx.build, cx(graph::Iota{count}), axis, rank));
}

}  // namespace lissom::onnx
