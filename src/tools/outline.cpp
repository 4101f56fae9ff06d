#include <set>

#include "driver/compile.h"
#include "onnx/custom.h"
#include "onnx/import.h"
#include "onnx/operators.h"
#include "tools/tools.h"

namespace lissom::tools {
namespace {

// The reader has limited the depth.
void count_operators(const onnx::Graph& graph, Outline& outline) {
  for (const onnx::Node& node : graph.nodes) {
    ++outline.operators[onnx::operator_name(node)];
    for (const auto& [name, attribute] : node.attributes) {
      const auto* body = std::get_if<onnx::Subgraph>(&attribute);
      if (body != nullptr) count_operators(**body, outline);
    }
  }
}

// A function's body is counted once, if anything calls it.
void count_functions(const onnx::Model& model, const graph::Module& library, Outline& outline) {
  std::set<std::string> counted;
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    for (const auto& [name, function] : model.functions) {
      if (!outline.operators.contains(name) || onnx::defines_operator(library, name)) continue;
      if (!counted.insert(name).second) continue;
      count_operators(function.body, outline);
      has_grown = true;
    }
  }
}

std::string declared_type(const onnx::Input& input) {
  if (const auto* other = std::get_if<onnx::Unsupported>(&input.dtype)) return other->what;
  std::vector<std::string> sizes;
  for (const onnx::Size& size : input.shape.value_or(std::vector<onnx::Size>())) {
    sizes.push_back(std::visit([](const auto& one) { return str("{}", one); }, size));
    if (sizes.back().empty()) sizes.back() = "?";
  }
  const Form form = {.is_optional = input.is_optional,
                     .is_sequence = input.is_sequence,
                     .has_rank = input.shape.has_value()};
  return spell_type(form, std::get<DType>(input.dtype), join(sizes));
}

}  // namespace

Outline outline_of(const std::string& path, const driver::Options& options) {
  const onnx::Model model = driver::read_onnx(path, options);
  const std::shared_ptr<const graph::Module> given = driver::import_options(options).operators;
  const graph::Module none;
  const graph::Module& library = given ? *given : none;

  Outline outline{.opset = model.opset, .outputs = model.graph.outputs};
  for (const onnx::Input& input : model.graph.inputs) {
    if (model.graph.initializers.contains(input.name)) continue;
    outline.inputs.emplace_back(input.name, declared_type(input));
  }
  count_operators(model.graph, outline);
  count_functions(model, library, outline);
  for (const auto& [name, count] : outline.operators) {
    const bool is_known = model.functions.contains(name) || onnx::find_operator(name) != nullptr ||
                          onnx::defines_operator(library, name);
    if (!is_known) outline.unsupported.push_back(name);
  }
  return outline;
}

}  // namespace lissom::tools
