#include "onnx/context.h"

#include <algorithm>
#include <numeric>

#include "graph/ops/sources.h"

namespace lissom::onnx {

Context::Context(graph::Builder& build, Folder& folder, const Node& node, int64_t opset,
                 std::vector<Value> inputs)
    : build(build), opset(opset), folder_(folder), node_(node), inputs_(std::move(inputs)) {}

Formula Context::input(int index) {
  if (!has_input(index)) fail("input {} is missing", index);
  used_inputs_.insert(index);
  return {build, inputs_[index]};
}

Shape Context::sizes(int index) {
  const graph::Type& type = input(index).type();
  if (is_float(type.dtype)) fail("\"{}\" must hold integers, got {}", node_.inputs[index], type);
  if (type.elements) return *type.elements;
  const std::optional<Tensor> value = try_constant(index);
  if (!value) {
    fail(
        "sizes that depend on a tensor's elements are not supported, and \"{}\" does not follow "
        "from constants and the shapes of the model's inputs",
        node_.inputs[index]);
  }
  Shape sizes(value->count());
  for (int64_t i = 0; i < value->count(); ++i) sizes[i] = value->get_int(i);
  return sizes;
}

std::optional<Tensor> Context::try_constant(int index) { return folder_.fold(input(index)); }

Tensor Context::constant(int index) {
  const std::optional<Tensor> value = try_constant(index);
  if (!value) fail("\"{}\" is supported only as a constant", node_.inputs[index]);
  return *value;
}

Integers Context::integers(int index) { return constants_in(sizes(index)); }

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

std::string Context::choice(std::string_view name, const std::vector<std::string>& supported) {
  std::string value = get<std::string>(name, supported[0]);
  if (std::ranges::find(supported, value) == supported.end()) {
    fail("{}=\"{}\" is not supported; it may be {}", name, value, join(supported));
  }
  return value;
}

DType Context::dtype(std::string_view name) {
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
