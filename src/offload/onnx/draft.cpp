#include "offload/onnx/draft.h"

#include <ranges>

#include "base/str.h"
#include "onnx/write.h"

namespace lissom::offload {

Name Draft::operator()(std::string op_type, std::vector<Name> inputs, onnx::Attributes attributes) {
  Name result = unique(str("{}/{}{}", label_, op_type, ++count_));
  graph_.nodes.push_back({.name = result,
                          .op_type = std::move(op_type),
                          .inputs = std::move(inputs),
                          .outputs = {result},
                          .attributes = std::move(attributes)});
  return result;
}

Name Draft::constant(Tensor value) {
  Name name = unique(str("constant{}", ++count_));
  graph_.initializers.emplace(name, std::move(value));
  return name;
}

Name Draft::scalar(DType dtype, double value) {
  Tensor tensor(dtype, {});
  tensor.set_float(0, value);
  return constant(std::move(tensor));
}

Name Draft::integers(const std::vector<int64_t>& values) {
  Name& name = integers_[values];
  if (!name.empty()) return name;
  Tensor tensor(DType::I64, {std::ssize(values)});
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set_int(i, values[i]);
  return name = constant(std::move(tensor));
}

Name Draft::cast(const Name& x, DType dtype) {
  return (*this)("Cast", {x}, {{"to", onnx::type_number(dtype)}});
}

Name Draft::unique(const std::string& stem) {
  Name name = stem;
  while (!taken_.insert(name).second) name += '_';
  return name;
}

void Draft::output(const Name& value, const Name& port) {
  (*this)("Identity", {value});
  graph_.nodes.back().outputs = {port};
  graph_.outputs.push_back(port);
}

onnx::Graph Draft::finish(std::set<Name>& needed) && {
  needed = {graph_.outputs.begin(), graph_.outputs.end()};
  for (const onnx::Node& node : graph_.nodes | std::views::reverse) {
    if (needed.contains(node.outputs[0])) needed.insert(node.inputs.begin(), node.inputs.end());
  }
  std::erase_if(graph_.nodes, [&](const auto& node) { return !needed.contains(node.outputs[0]); });
  std::erase_if(graph_.initializers,
                [&](const auto& entry) { return !needed.contains(entry.first); });
  return std::move(graph_);
}

}  // namespace lissom::offload
