#include "onnx/inputs.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "onnx/limits.h"
#include "onnx/order.h"

namespace lissom::onnx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word(char c) { return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// A size's name may be anything, such as "32*h"; a symbol's is an identifier.
std::string identifier(std::string name) {
  std::ranges::replace_if(name, std::not_fn(is_word), '_');
  return is_digit(name[0]) ? "_" + name : name;
}

using Branches = std::set<const Graph*>;

// For each name that not every run uses: the branches that do.
std::map<std::string_view, Branches> conditional_uses(const Graph& graph) {
  std::set<std::string_view> always(graph.outputs.begin(), graph.outputs.end());
  std::map<std::string_view, Branches> sometimes;
  for (const Node& node : graph.nodes) {
    always.insert(node.inputs.begin(), node.inputs.end());
    std::map<std::string_view, Branches> own;
    for (const auto& attribute : node.attributes) {
      const auto* subgraph = std::get_if<Subgraph>(&attribute.second);
      if (subgraph == nullptr) continue;
      for (const std::string_view name : names_captured_by(**subgraph))
        own[name].insert(subgraph->get());
    }
    for (auto& [name, branches] : own) {
      if (node.op_type != "If" || branches.size() > 1) always.insert(name);
      sometimes[name].merge(branches);
    }
  }
  std::erase_if(sometimes, [&](const auto& entry) { return always.contains(entry.first); });
  return sometimes;
}

class SizeNames {
 public:
  explicit SizeNames(bool are_equal) : are_equal_(are_equal) {}
  // Fixes the named sizes of this input in all the others, too.
  void fix(const Input& input, const std::vector<int64_t>& shape) {
    if (!input.shape) return;
    if (input.shape->size() != shape.size()) {
      fail("it has rank {}, so its shape cannot be {}", input.shape->size(), shape);
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Size& size = (*input.shape)[axis];
      Dim required = shape[axis];
      if (const auto* count = std::get_if<int64_t>(&size)) required = *count;
      if (const auto* name = name_of(size))
        required = named_.emplace(*name, required).first->second;
      if (required != shape[axis]) {
        fail("axis {} has size {}, so its shape cannot be {}", axis, required, shape);
      }
    }
  }

  Shape shape_of(const Input& input) {
    Shape shape;
    for (const Size& size : *input.shape) {
      if (const auto* count = std::get_if<int64_t>(&size)) {
        shape.emplace_back(*count);
      } else if (const auto* name = name_of(size)) {
        if (!named_.contains(*name)) named_[*name] = new_symbol(*name);
        shape.push_back(named_[*name]);
      } else {
        shape.push_back(new_symbol(str("{}_{}", input.name, shape.size())));
      }
    }
    return shape;
  }

  // A symbol belongs to the first set of branches that asks for it, and each other gets a twin.
  Dim as_seen_by(const Branches& branches, const Dim& size) {
    if (!size.is_symbol()) return size;
    std::map<Branches, Dim>& twins = twins_[size];
    if (!twins.contains(branches))
      twins.emplace(branches, twins.empty() ? size : new_symbol(size.name()));
    return twins.at(branches);
  }

  // Whether an input that every run uses has it.
  bool is_shared(const Dim& size) { return twins_[size].contains({}); }

 private:
  // Sizes with one name are equal, unless that name only says "unknown".
  const std::string* name_of(const Size& size) const {
    const auto* name = std::get_if<std::string>(&size);
    return !are_equal_ || name == nullptr || name->empty() || *name == "?" ? nullptr : name;
  }

  Dim new_symbol(const std::string& hint) {
    std::string name = identifier(hint);
    for (int i = 2; !taken_.insert(name).second; ++i) name = str("{}_{}", identifier(hint), i);
    return Dim::symbol(std::move(name));
  }

  bool are_equal_;
  std::map<std::string, Dim> named_;
  std::unordered_map<Dim, std::map<Branches, Dim>> twins_;
  std::set<std::string> taken_;
};

void separate_branches(const Graph& graph, SizeNames& names, std::vector<DeclaredInput>& declared) {
  const std::map<std::string_view, Branches> uses = conditional_uses(graph);
  for (const auto& [input, shape] : declared) {
    if (uses.contains(input.label)) continue;
    for (const Dim& size : shape) names.as_seen_by({}, size);
  }
  for (auto& [input, shape] : declared) {
    const auto branches = uses.find(input.label);
    for (size_t axis = 0; branches != uses.end() && axis < shape.size(); ++axis) {
      input.shape[axis] = names.as_seen_by(branches->second, shape[axis]);
      if (!names.is_shared(shape[axis])) shape[axis] = input.shape[axis];
    }
  }
}

std::string describe(const Input& input) { return str("input \"{}\"", input.name); }

}  // namespace

graph::Type loose_type(const Input& declared) {
  if (const auto* other = std::get_if<Unsupported>(&declared.dtype))
    fail("{} is not supported", other->what);
  graph::Type type{.dtype = std::get<DType>(declared.dtype),
                   .form = {.is_optional = declared.is_optional,
                            .is_sequence = declared.is_sequence,
                            .has_rank = declared.shape.has_value()}};
  for (const Size& size : declared.shape.value_or(std::vector<Size>())) {
    const auto* count = std::get_if<int64_t>(&size);
    type.shape.emplace_back(count != nullptr ? *count : kUnknownSize);
  }
  refuse_high_rank(type.rank());
  return type;
}

std::vector<DeclaredInput> declare_inputs(const Model& model, const ImportOptions& options) {
  const auto has_default = [&](const Input& input) {
    return model.graph.initializers.contains(input.name);
  };
  std::vector<Input> inputs = model.graph.inputs;
  if (model.ir_version < 4) std::erase_if(inputs, has_default);
  SizeNames names(options.equal_names);
  for (const auto& fixed : options.fixed_shapes) {
    const auto input = std::ranges::find(inputs, fixed.first, &Input::name);
    if (input == inputs.end()) fail("there is no input \"{}\" to fix the shape of", fixed.first);
    with_context(describe(*input), [&] { names.fix(*input, fixed.second); });
  }

  std::vector<DeclaredInput> declared;
  std::set<std::string_view> labels;
  for (const Input& input : inputs) {
    if (!labels.insert(input.name).second) fail("two inputs are named \"{}\"", input.name);
    graph::Type type = with_context(describe(input), [&] { return loose_type(input); });
    type.form.is_optional |= has_default(input);
    if (const auto fixed = options.fixed_shapes.find(input.name);
        fixed != options.fixed_shapes.end()) {
      type.shape.assign(fixed->second.begin(), fixed->second.end());
      type.form.has_rank = true;
    } else if (type.form == Form{}) {
      type.shape = names.shape_of(input);
    }
    declared.push_back(
        {{input.name, type.dtype, type.shape, type.form, has_default(input)}, type.shape});
  }
  separate_branches(model.graph, names, declared);
  return declared;
}

}  // namespace lissom::onnx
