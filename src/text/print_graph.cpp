#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "dim/divisors.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/host.h"
#include "graph/ops/sources.h"
#include "graph/ops/views.h"
#include "text/spelling.h"
#include "text/text.h"
#include "text/weights_file.h"

namespace lissom::text {
namespace {

using graph::Node;
using graph::Value;

// A constant with more elements than this is not written out in the text.
constexpr int64_t kMostElementsInText = 64;

// Writes what stands in the text for the elements of a large constant.
using LargeConstant = std::function<std::string(const Tensor&)>;

std::string spell_size(const Dim& size) { return size == kUnknownSize ? "?" : spell(size); }

// Declares each of the `fresh` symbols where it first stands, and takes it off the list.
std::string spell_declaring(const graph::Type& type, Shape& fresh) {
  std::vector<std::string> sizes;
  sizes.reserve(type.shape.size());
  for (const Dim& size : type.shape) {
    sizes.push_back(std::erase(fresh, size) > 0 ? declare(size) : spell_size(size));
  }
  return spell_type(type, join(sizes));
}

std::string_view mark_of(graph::Purity purity) {
  if (purity == graph::Purity::Pure) return "";
  return purity == graph::Purity::Impure ? "impure " : "force_pure ";
}

class GraphPrinter {
 public:
  GraphPrinter(const graph::Function& function, const LargeConstant& large, int depth = 0)
      : function_(function), large_(large), depth_(depth), first_number_(function.nodes.size()) {}

  std::string print() && {
    const std::string indent(2 * depth_, ' ');
    std::string text =
        depth_ > 0 ? "graph"
                   : str("{}graph {}", mark_of(function_.purity), spell_name(function_.name));
    text += str("({}) {{\n", inputs());
    int next_number = 0;
    for (const auto& node : function_.nodes) {
      if (node->op.as<graph::Input>() != nullptr) continue;
      first_number_[node->position] = next_number;
      next_number += static_cast<int>(node->results.size());
      text += str("{}  {}\n", indent, statement(*node));
    }
    return text + str("{}  return{}{}\n{}}}", indent, function_.outputs.empty() ? "" : " ",
                      outputs(), indent);
  }

 private:
  std::string name_of(const Value& value) const {
    if (const auto* input = value.made_by<graph::Input>()) return "%" + spell_name(input->label);
    return str("%{}", first_number_[value.node->position] + value.index);
  }

  std::string inputs() const {
    std::vector<std::string> parts;
    std::unordered_set<Dim> bound;
    for (const Value& input : function_.inputs) {
      Shape fresh;
      for (const Dim& size : input.shape()) {
        if (depth_ == 0 && size.is_symbol() && bound.insert(size).second) fresh.push_back(size);
      }
      parts.push_back(str("{}: {}{}", name_of(input),
                          input.made_by<graph::Input>()->has_default ? "default " : "",
                          spell_declaring(input.type(), fresh)));
    }
    return join(parts);
  }

  std::string outputs() const {
    std::vector<std::string> parts;
    parts.reserve(function_.outputs.size());
    for (const auto& [name, value] : function_.outputs) {
      parts.push_back(str("{} = {}", spell_name(name), name_of(value)));
    }
    return join(parts);
  }

  std::string statement(const Node& node) const {
    std::vector<std::string> names;
    std::vector<std::string> types;
    Shape fresh = node.op.as<graph::Narrow>() != nullptr ? symbols_bound_by(node.op) : Shape();
    for (const graph::Type& type : node.results) {
      names.push_back(name_of(node.result(static_cast<int>(names.size()))));
      types.push_back(spell_declaring(type, fresh));
    }
    std::string text = names.empty() ? "" : join(names) + " = ";
    if (const auto* constant = node.op.as<graph::Constant>()) {
      text += field(constant->value);
      if (constant->scope != MemoryScope::Buffer) text += str(" in {}", constant->scope);
    } else {
      text += operation(node) + (types.empty() ? "" : " : " + join(types));
    }
    // The checks that it needs are statements by now.
    if (!doubtful_divisors(sizes_in(node.op)).empty()) text += " unchecked";
    return node.origin.empty() ? text : text + " from " + quote(node.origin);
  }

  std::string operation(const Node& node) const {
    std::vector<std::string> operands;
    operands.reserve(node.operands.size());
    for (const Value& operand : node.operands) operands.push_back(name_of(operand));
    std::string text = str("{}({})", spelling(node.op), join(operands));
    // The name or the type says all that there is to say of these.
    if (node.op.as<graph::Map>() != nullptr || spelling(node.op) == graph::MatchCast::name)
      return text;
    const graph::Fields fields = node.op.fields();
    for (const auto& [name, value] : fields.all) {
      const auto* device = std::get_if<graph::Placement*>(&value);
      if (device != nullptr && !**device) continue;
      const auto* scope = std::get_if<MemoryScope*>(&value);
      if (scope != nullptr && **scope == MemoryScope::Buffer) continue;
      text += str(" {}={}", name, std::visit([&](const auto* v) { return field(*v); }, value));
    }
    return text;
  }

  template <class T>
  static std::string field(const T& value) {
    return str("{}", value);
  }
  static std::string field(const std::string& text) { return quote(text); }
  static std::string field(const Dim& dim) { return spell(dim); }
  static std::string field(const Shape& dims) { return str("[{}]", spell(dims)); }

  static std::string field(const graph::Symbols& symbols) {
    return str("[{}]", declare(symbols.all));
  }

  static std::string field(const graph::Type& type) {
    Shape none;
    return spell_declaring(type, none);
  }

  static std::string field(const graph::Placement& device) {
    return str("{}", device.value_or(DeviceKind::Cpu));
  }

  template <class T>
  static std::string field(const std::vector<T>& items) {
    std::vector<std::string> parts;
    parts.reserve(items.size());
    for (const T& item : items) parts.push_back(field(item));
    return str("{}", parts);
  }

  std::string field(const graph::Regions& regions) const {
    std::vector<std::string> parts;
    for (const auto& region : regions)
      parts.push_back(GraphPrinter(*region, large_, depth_ + 1).print());
    return join(parts, " else ");
  }

  std::string field(const Tensor& tensor) const {
    const std::string type = str("{}{} ", tensor.dtype(), tensor.shape());
    if (tensor.count() > kMostElementsInText) return type + large_(tensor);
    std::vector<std::string> elements;
    elements.reserve(tensor.count());
    for (int64_t i = 0; i < tensor.count(); ++i) elements.push_back(spell_element(tensor, i));
    return type + "{" + join(elements) + "}";
  }

  const graph::Function& function_;
  const LargeConstant& large_;
  int depth_;                      // Of a region.
  std::vector<int> first_number_;  // Of each node's results, by position.
};

std::string version_line() { return str("lissom {}\n", kFormatVersion); }

std::string print_contents(const graph::Module& module, const LargeConstant& large) {
  std::string text;
  for (const auto& [key, value] : module.metadata) {
    text += str("metadata {} = {}\n", quote(key), quote(value));
  }
  text += "\n" + GraphPrinter(module.main, large).print() + "\n";
  for (const auto& [name, function] : module.functions) {
    text += "\n" + GraphPrinter(*function, large).print() + "\n";
  }
  for (const auto& [name, kernel] : module.kernels) text += "\n" + print(kernel);
  return text;
}

}  // namespace

std::string print(const graph::Module& module) {
  return version_line() + print_contents(module, [](const Tensor&) { return "{...}"; });
}

void save(const graph::Module& module, const std::string& path) {
  WeightsFile weights;
  const std::string contents = print_contents(
      module, [&](const Tensor& tensor) { return str("at {}", weights.add(tensor)); });
  weights.save_with(path, version_line(), contents);
}

}  // namespace lissom::text
