#include "onnx/digest.h"

#include <ranges>
#include <type_traits>

namespace lissom::onnx {
namespace {

// Every list has its length before it, so no part can pass for another. A structure is taken apart
// by a binding, which stops compiling when it gains a member.
class Speller {
 public:
  explicit Speller(const Digest& digest) : digest_(digest) {}

  std::string spell(const Model& model) && {
    const auto& [opset, graph, functions, metadata, ir_version] = model;
    add_all(opset, graph, functions, metadata, ir_version);
    return std::move(text_);
  }

 private:
  template <class... Parts>
  void add_all(const Parts&... parts) {
    (add(parts), ...);
  }

  template <class Number>
    requires std::is_scalar_v<Number>
  void add(Number number) {
    text_.append(reinterpret_cast<const char*>(&number), sizeof number);
  }
  template <std::ranges::range Items>
  void add(const Items& items) {
    add(items.size());
    for (const auto& item : items) add(item);
  }
  template <class First, class Second>
  void add(const std::pair<First, Second>& pair) {
    add_all(pair.first, pair.second);
  }
  template <class T>
  void add(const std::optional<T>& maybe) {
    add(maybe.has_value());
    if (maybe) add(*maybe);
  }
  template <class... Kinds>
  void add(const std::variant<Kinds...>& one) {
    add(one.index());
    std::visit([this](const auto& value) { this->add(value); }, one);
  }

  void add(const Unsupported& unsupported) { add(unsupported.what); }
  void add(const Reference& reference) { add(reference.name); }
  void add(const Subgraph& graph) { add(*graph); }
  void add(const StringTensor& tensor) { add_all(tensor.shape, tensor.elements); }

  void add(const Tensor& tensor) {
    const Tensor dense = tensor.dense();
    const std::string_view bytes(reinterpret_cast<const char*>(dense.data()), dense.bytes());
    add_all(dense.dtype(), dense.shape(), digest_(bytes));
  }
  void add(const Input& input) {
    const auto& [name, dtype, shape, is_optional, is_sequence] = input;
    add_all(name, dtype, shape, is_optional, is_sequence);
  }
  void add(const Node& node) {
    const auto& [name, domain, op_type, inputs, outputs, attributes, overload] = node;
    add_all(name, domain, op_type, inputs, outputs, attributes, overload);
  }
  void add(const Graph& graph) {
    const auto& [inputs, initializers, nodes, outputs] = graph;
    add_all(inputs, initializers, nodes, outputs);
  }
  void add(const Function& function) {
    const auto& [opset, defaults, body] = function;
    add_all(opset, defaults, body);
  }

  const Digest& digest_;
  std::string text_;
};

}  // namespace

std::string spell_out(const Model& model, const Digest& digest) {
  return Speller(digest).spell(model);
}

}  // namespace lissom::onnx
