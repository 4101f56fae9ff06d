#include "onnx/import.h"

#include "graph/elements.h"
#include "onnx/inputs.h"
#include "onnx/operators.h"
#include "onnx/read.h"

namespace lissom::onnx {
namespace {

// A node without a name goes by its first output.
std::string quoted_name(const Node& node) {
  return str("\"{}\"", node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name);
}

void refuse_unsupported_operators(const Model& model) {
  constexpr size_t kNamesShown = 5;
  std::map<std::string, std::vector<std::string>> nodes;
  for (const Node& node : model.nodes) {
    if (node.domain.empty() && find_operator(node.op_type) != nullptr) continue;
    const std::string type = node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
    nodes[type].push_back(quoted_name(node));
  }
  std::string list;
  for (const auto& [type, names] : nodes) {
    list += str("\n  {}, in {}", type,
                join(std::span(names).first(std::min(names.size(), kNamesShown))));
    if (names.size() > kNamesShown) list += str(" and {} more", names.size() - kNamesShown);
  }
  if (!list.empty()) fail("unsupported operators:{}", list);
}

class Importer {
 public:
  explicit Importer(const Model& model) : model_(model) {}

  graph::Function run(const ImportOptions& options) && {
    for (const graph::Input& input : declare_inputs(model_, options)) {
      define(input.label, build_(input));
    }
    for (const Node& node : model_.nodes) {
      const std::string origin = str("node {} ({})", quoted_name(node), node.op_type);
      build_.set_origin(origin);
      try {
        import_node(node);
      } catch (const Error& error) {
        // The builder's errors name the origin already.
        if (std::string_view(error.what()).starts_with(origin)) throw;
        fail("{}: {}", origin, error.what());
      }
    }
    build_.set_origin("");
    if (model_.outputs.empty()) fail("the model has no outputs");
    std::vector<graph::Output> outputs;
    outputs.reserve(model_.outputs.size());
    for (const std::string& name : model_.outputs) outputs.push_back({name, find(name)});
    return std::move(build_).finish(std::move(outputs));
  }

 private:
  void import_node(const Node& node) {
    std::vector<Value> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs)
      inputs.push_back(name.empty() ? Value() : find(name));
    Context cx(build_, folder_, node, model_.opset, std::move(inputs));
    const std::vector<Value> results = find_operator(node.op_type)->import(cx).values;
    cx.refuse_unused();
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      if (i >= results.size()) fail("output {} (\"{}\") is not supported", i, node.outputs[i]);
      define(node.outputs[i], with_elements(results[i]));
    }
  }

  // Constant integers that were computed through floats may go on to be part of a shape.
  Value with_elements(Value value) {
    if (value.type().elements || !graph::may_have_elements(value.type())) return value;
    const std::optional<Tensor> constant = folder_.fold(value);
    return constant ? build_(graph::Constant{*constant}) : value;
  }

  void define(const std::string& name, Value value) {
    if (!values_.emplace(name, value).second) fail("\"{}\" is defined twice", name);
  }

  Value find(const std::string& name) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    const auto initializer = model_.initializers.find(name);
    if (initializer == model_.initializers.end()) {
      fail("\"{}\" is not an input, an initializer or the output of an earlier node", name);
    }
    if (const auto* other = std::get_if<Unsupported>(&initializer->second)) {
      fail("\"{}\": {} is not supported", name, other->what);
    }
    return values_[name] = build_(graph::Constant{std::get<Tensor>(initializer->second)});
  }

  const Model& model_;
  graph::Builder build_;
  Folder folder_;
  std::unordered_map<std::string, Value> values_;
};

}  // namespace

graph::Module import_model(const Model& model, const ImportOptions& options) {
  refuse_unsupported_operators(model);
  if (model.opset < kOldestOpset || model.opset > kNewestOpset) {
    fail("opset {} is not supported; opsets {} to {} are", model.opset, kOldestOpset, kNewestOpset);
  }
  return {.main = Importer(model).run(options), .metadata = model.metadata};
}

graph::Module import_file(const std::string& path, const ImportOptions& options) {
  const SharedBytes bytes = map_file(path);
  ExternalData external(path);
  return with_context(path, [&] { return import_model(read_model(bytes, external), options); });
}

graph::Module import_bytes(const SharedBytes& bytes, const ImportOptions& options) {
  ExternalData external(std::nullopt);
  return import_model(read_model(bytes, external), options);
}

}  // namespace lissom::onnx
