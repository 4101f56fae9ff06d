#include "onnx/inputs.h"

#include <algorithm>
#include <set>

#include <unordered_map>
#include <unordered_set>
#include "base/error.h"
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

std::set<std::string_view> used_by_one_branch_only(const Graph& graph) {
  std::set<std::string_view> always(graph.outputs.begin(), graph.outputs.end());
  std::set<std::string_view> sometimes;
  for (const Node& node : graph.nodes) {
    always.insert(node.inputs.begin(), node.inputs.end());
    std::map<std::string_view, int> branches;
    for (const auto& attribute : node.attributes) {
      const auto* subgraph = std::get_if<Subgraph>(&attribute.second);
      if (subgraph == nullptr) continue;
      const std::vector<std::string_view> names = names_used_in(**subgraph);
      for (const std::string_view name : std::set(names.begin(), names.end())) ++branches[name];
    }
    for (const auto& [name, count] : branches)
      (node.op_type == "If" && count == 1 ? sometimes : always).insert(name);
  }
  std::erase_if(sometimes, [&](std::string_view name) { return always.contains(name); });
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

  // With other symbols in place of those in `shared`.
  Shape apart_from(Shape shape, const std::unordered_set<Dim>& shared) {
    for (Dim& size : shape) {
      if (!size.is_symbol() || !shared.contains(size)) continue;
      if (!twins_.contains(size)) twins_[size] = new_symbol(size.name());
      size = twins_[size];
    }
    return shape;
  }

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
  std::unordered_map<Dim, Dim> twins_;
  std::set<std::string> taken_;
};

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

  const std::set<std::string_view> conditional = used_by_one_branch_only(model.graph);
  std::unordered_set<Dim> shared;
  std::vector<DeclaredInput> declared;
  for (const Input& input : inputs) {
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
    if (!conditional.contains(input.name)) shared.insert(type.shape.begin(), type.shape.end());
  }
  for (auto& [input, shape] : declared) {
    if (conditional.contains(input.label)) input.shape = names.apart_from(shape, shared);
  }
  return declared;
}

}  // namespace lissom::onnx
