#include "onnx/import.h"

#include <algorithm>
#include <span>
#include <unordered_map>

#include "base/error.h"
#include "base/words.h"
#include "graph/elements.h"
#include "graph/ops/sources.h"
#include "graph/ops/views.h"
#include "onnx/custom.h"
#include "onnx/decoder.h"
#include "onnx/facts.h"
#include "onnx/inputs.h"
#include "onnx/limits.h"
#include "onnx/operators.h"
#include "onnx/order.h"
#include "onnx/ranks.h"
#include "onnx/read.h"

namespace lissom::onnx {
namespace {

// A node without a name goes by its first output.
std::string quoted_name(const Node& node) {
  return str("\"{}\"", node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name);
}

using NodesByOperator = std::map<std::string, std::vector<std::string>>;

void find_unsupported(const Model& model, const graph::Module& library, const Graph& graph,
                      NodesByOperator& found, std::set<const Graph*>& seen) {
  if (!seen.insert(&graph).second) return;
  for (const Node& node : graph.nodes) {
    const std::string name = operator_name(node);
    if (defines_operator(library, name)) continue;
    if (const auto function = model.functions.find(name); function != model.functions.end()) {
      find_unsupported(model, library, function->second.body, found, seen);
    } else if (find_operator(name) == nullptr) {
      found[name].push_back(quoted_name(node));
    }
    for (const auto& attribute : node.attributes) {
      const auto* subgraph = std::get_if<Subgraph>(&attribute.second);
      if (subgraph != nullptr) find_unsupported(model, library, **subgraph, found, seen);
    }
  }
}

void refuse_unsupported_operators(const Model& model, const graph::Module& library) {
  constexpr size_t kNamesShown = 5;
  NodesByOperator nodes;
  std::set<const Graph*> seen;
  find_unsupported(model, library, model.graph, nodes, seen);
  std::string list;
  for (const auto& [type, names] : nodes) {
    list += str("\n  {}, in {}", type,
                join(std::span(names).first(std::min(names.size(), kNamesShown))));
    if (names.size() > kNamesShown) list += str(" and {} more", names.size() - kNamesShown);
  }
  if (!list.empty()) fail("unsupported operators:{}", list);
}

void refuse_unknown_opset(int64_t opset) {
  if (opset < kOldestOpset || opset > kNewestOpset) {
    fail("opset {} is not supported; opsets {} to {} are", opset, kOldestOpset, kNewestOpset);
  }
}

// What the graphs inside one call of a function share. The main graph is such a call too.
struct Call {
  const graph::Module& library;  // Of custom operators.
  int64_t opset = 0;
  Attributes attributes;
  std::string origin;
};

// Imports one graph, and makes another importer for each graph that it runs.
class GraphImporter {
 public:
  GraphImporter(const Model& model, Surroundings& shared, const Call& call, const Graph& graph,
                const GraphImporter* outer, int depth)
      : model_(model),
        shared_(shared),
        build_(shared.build),
        facts_(shared.facts),
        call_(call),
        graph_(graph),
        outer_(outer),
        depth_(depth) {
    if (depth > kDeepestNesting) fail("graphs are nested more than {} deep", kDeepestNesting);
  }

  // A null value stands for an input that is left out.
  void define(const std::string& name, Value value) {
    if (value) {
      refuse_high_rank(value.rank());
      std::ranges::for_each(value.shape(), refuse_long_formula);
      if (const auto& sizes = value.type().elements)
        std::ranges::for_each(*sizes, refuse_long_formula);
    }
    if (!values_.emplace(name, value).second) fail("\"{}\" is defined twice", name);
  }

  void require_where_used(const std::string& name, Shape shape) {
    shapes_[name] = std::move(shape);
  }

  std::vector<Value> run(const std::function<void(size_t)>& on_node = {}) && {
    for (const Node* node : in_running_order(graph_)) {
      if (on_node) on_node(node - graph_.nodes.data());
      const std::string origin = str("node {} ({}){}", quoted_name(*node), node->op_type,
                                     call_.origin.empty() ? "" : " in " + call_.origin);
      try {
        import_node(call_.origin.empty() ? *node : with_given_attributes(*node), origin);
      } catch (const Error& error) {
        // The builder's errors name the origin already, as do those of inner nodes.
        if (std::string_view(error.what()).starts_with("node \"")) throw;
        fail("{}: {}", origin, error.what());
      }
    }
    std::vector<Value> outputs;
    for (const std::string& name : graph_.outputs) {
      if (!outputs.emplace_back(find(name))) fail("\"{}\" is left out, so it is no output", name);
    }
    return outputs;
  }

 private:
  Node with_given_attributes(Node node) const {
    for (auto next = node.attributes.begin(); next != node.attributes.end();) {
      const auto attribute = next++;
      const auto* reference = std::get_if<Reference>(&attribute->second);
      if (reference == nullptr) continue;
      const auto given = call_.attributes.find(reference->name);
      if (given == call_.attributes.end()) {
        node.attributes.erase(attribute);
      } else {
        attribute->second = given->second;
      }
    }
    return node;
  }

  void import_node(const Node& node, const std::string& origin) {
    build_.set_origin(origin);
    std::vector<Value> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs) {
      inputs.push_back(name.empty() ? Value() : find(name));
    }
    const std::vector<Value> results = import_deciding(node, inputs, origin);
    auto next = results.begin();
    for (const std::string& name : node.outputs) {
      if (!name.empty()) define(name, facts_.with_simple_sizes(with_elements(*next++)));
    }
  }

  // Gives the outputs that have names.
  std::vector<Value> import_deciding(const Node& node, const std::vector<Value>& inputs,
                                     const std::string& origin) {
    Dim size;
    Range values;
    try {
      return named_only(node, import_once(node, inputs, origin));
    } catch (const Undecided& undecided) {
      size = undecided.size;
      values = undecided.values;
    }
    refuse_long_formula(size);
    build_.require(less_equal(values.min, size) * less_equal(size, values.max),
                   "a rank, an axis or a count of {} is not supported here", {size});
    std::vector<graph::Case> cases;
    for (int64_t value = values.min; value <= values.max; ++value) {
      cases.push_back({equal(size, value), [&, value] {
                         facts_.assume(size, value);
                         return import_deciding(node, inputs, origin);
                       }});
    }
    return facts_.choose(std::move(cases));
  }

  static std::vector<Value> named_only(const Node& node, const std::vector<Value>& results) {
    std::vector<Value> named;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      if (i >= results.size() || !results[i]) {
        fail("output {} (\"{}\") is not supported", i, node.outputs[i]);
      }
      named.push_back(results[i]);
    }
    return named;
  }

  std::vector<Value> import_once(const Node& node, const std::vector<Value>& inputs,
                                 const std::string& origin) {
    const std::string name = operator_name(node);
    if (defines_operator(call_.library, name))
      return import_custom(build_, call_.library, node, inputs);
    if (const auto found = model_.functions.find(name); found != model_.functions.end()) {
      const Function& function = found->second;
      Call call{call_.library, function.opset.value_or(model_.opset), node.attributes, origin};
      call.attributes.insert(function.defaults.begin(), function.defaults.end());
      return import_graph(call, function.body, nullptr, inputs, origin);
    }
    // Not has only ever had its first version, so a model of it alone may ask for no more.
    const bool is_timeless = node.op_type == "Not" && call_.opset < kOldestOpset;
    if (node.domain.empty() && !is_timeless) refuse_unknown_opset(call_.opset);
    const Context::ImportGraph import_subgraph = [&](const Graph& graph,
                                                     const std::vector<Value>& values) {
      return import_graph(call_, graph, this, subgraph_arguments(graph, values), origin);
    };
    return Context(shared_, node, call_.opset, with_implied_ranks(shared_, node, inputs),
                   import_subgraph)
        .run(*find_operator(name));
  }

  // Before IR version 4, a subgraph's initializers had to be among its inputs.
  std::vector<Value> subgraph_arguments(const Graph& graph, std::vector<Value> given) {
    for (size_t i = 0; i < graph.inputs.size() && given.size() < graph.inputs.size(); ++i) {
      const auto found = graph.initializers.find(graph.inputs[i].name);
      if (found == graph.initializers.end() || i > given.size()) continue;
      given.insert(given.begin() + i, value_of(build_, found->second));
    }
    if (given.size() != graph.inputs.size()) {
      fail("the subgraph takes {}, but is given {}", counted(graph.inputs.size(), "input"),
           given.size());
    }
    return given;
  }

  std::vector<Value> import_graph(const Call& call, const Graph& graph, const GraphImporter* outer,
                                  std::vector<Value> inputs, const std::string& origin) {
    if (inputs.size() > graph.inputs.size()) {
      fail("the function takes {}, but is given {}", counted(graph.inputs.size(), "input"),
           inputs.size());
    }
    inputs.resize(graph.inputs.size());
    GraphImporter inner(model_, shared_, call, graph, outer, depth_ + 1);
    for (size_t i = 0; i < inputs.size(); ++i) inner.define(graph.inputs[i].name, inputs[i]);
    std::vector<Value> outputs = std::move(inner).run();
    build_.set_origin(origin);
    return outputs;
  }

  // Constant integers that were computed through floats may go on to be part of a shape.
  Value with_elements(Value value) {
    if (value.type().elements || !graph::may_have_elements(value.type())) return value;
    const std::optional<Tensor> constant = facts_.fold(value);
    return constant ? build_(graph::Constant{*constant}) : value;
  }

  // An initializer is made anew for each use, since the last may have been in another region.
  Value find(const std::string& name) const {
    for (const GraphImporter* scope = this; scope != nullptr; scope = scope->outer_) {
      if (const auto found = scope->values_.find(name); found != scope->values_.end()) {
        const auto shape = scope->shapes_.find(name);
        if (shape == scope->shapes_.end()) return found->second;
        return build_(graph::MatchCast{shape->second}, {found->second});
      }
      const auto found = scope->graph_.initializers.find(name);
      if (found == scope->graph_.initializers.end()) continue;
      return with_context(str("\"{}\"", name), [&] { return value_of(build_, found->second); });
    }
    fail("\"{}\" is not an input, an initializer or the output of an earlier node", name);
  }

  const Model& model_;
  Surroundings& shared_;
  graph::Builder& build_;
  Facts& facts_;
  const Call& call_;
  const Graph& graph_;
  const GraphImporter* outer_;  // Whose names are seen too.
  int depth_;
  std::unordered_map<std::string, Value> values_;
  std::unordered_map<std::string, Shape> shapes_;
};

Value given_or_default(graph::Builder& build, Value input, const Initializer& initializer) {
  const Value fallback = value_of(build, initializer);
  graph::Type type = common_type(input.type(), fallback.type());
  type.form.is_optional = false;
  return call_external(build, "first_present", {input, fallback}, std::move(type));
}

// A model whose initializers may be overridden is imported twice, so that it has constants for the
// runs that leave them alone.
std::vector<Value> import_main(const Model& model, const graph::Module& library,
                               Surroundings& shared, const ImportOptions& options) {
  const std::vector<DeclaredInput> declared = declare_inputs(model, options);
  graph::Builder& build = shared.build;
  std::vector<Value> inputs;
  std::vector<Value> overrides;
  for (const auto& [input, shape] : declared) {
    inputs.push_back(build(input));
    if (input.has_default) overrides.push_back(inputs.back());
  }
  const auto import_graph = [&](bool is_overridden) {
    const Call call{library, model.opset};
    GraphImporter importer(model, shared, call, model.graph, nullptr, 0);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto& [input, shape] = declared[i];
      if (shape != input.shape) importer.require_where_used(input.label, shape);
      if (!input.has_default) {
        importer.define(input.label, inputs[i]);
      } else if (is_overridden) {
        importer.define(input.label, given_or_default(build, inputs[i],
                                                      model.graph.initializers.at(input.label)));
      }
    }
    return std::move(importer).run(options.on_node);
  };

  if (overrides.empty()) return import_graph(false);
  const Value any = call_external(build, "any_present", overrides, {DType::Bool});
  const Dim is_overridden = shared.facts.elements(any, 1)[0];
  return shared.facts.choose({{is_overridden, [&] { return import_graph(true); }},
                              {1 - is_overridden, [&] { return import_graph(false); }}});
}

}  // namespace

graph::Module import_model(const Model& model, const ImportOptions& options) {
  if (options.has_past) {
    ImportOptions rest = options;
    rest.has_past.reset();
    return import_model(with_state(model, *options.has_past), rest);
  }
  const graph::Module none;
  const graph::Module& library = options.operators ? *options.operators : none;
  refuse_large_expansion(model);
  refuse_unsupported_operators(model, library);
  if (model.graph.outputs.empty()) fail("the model has no outputs");
  graph::Builder build;
  Facts facts(build);
  Surroundings shared{build, facts, options.seed};

  std::vector<graph::Output> outputs;
  for (const Value value : import_main(model, library, shared, options)) {
    outputs.push_back({model.graph.outputs[outputs.size()], value});
  }
  return {.main = std::move(build).finish(std::move(outputs)),
          .kernels = library.kernels,
          .metadata = model.metadata,
          .functions = library.functions};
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
