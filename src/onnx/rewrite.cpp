#include "onnx/rewrite.h"

#include <protozero/pbf_writer.hpp>
#include <set>

#include "base/error.h"
#include "onnx/packed_bits.h"
#include "onnx/read_tensor.h"
#include "onnx/write.h"

namespace lissom::onnx {
namespace {

using protozero::pbf_writer;

// The messages on the ways to a tensor.
enum class Kind : uint8_t { Other, Function, Graph, Node, Attribute, Tensor };

Kind kind_of(Kind parent, uint32_t field) {
  if (parent == Kind::Function && field == 7) return Kind::Node;
  if (parent == Kind::Graph && field == 1) return Kind::Node;
  if (parent == Kind::Graph && field == 5) return Kind::Tensor;
  if (parent == Kind::Node && field == 5) return Kind::Attribute;
  if (parent == Kind::Attribute && field == 5) return Kind::Tensor;
  if (parent == Kind::Attribute && field == 6) return Kind::Graph;
  return Kind::Other;
}

struct Field {
  uint32_t number = 0;
  std::string_view encoded;           // With its tag.
  std::optional<pbf_reader> message;  // Or a string.
};

std::vector<Field> fields_of(pbf_reader message) {
  std::vector<Field> fields;
  for (const char* start = message.data().data(); message.next(); start = message.data().data()) {
    Field& field = fields.emplace_back(Field{message.tag()});
    if (message.wire_type() == pbf_wire_type::length_delimited) {
      field.message = message.get_message();
    } else {
      message.skip();
    }
    field.encoded = {start, message.data().data()};
  }
  return fields;
}

void add_bytes(std::string& message, uint32_t field, std::string_view bytes) {
  if (message.size() + bytes.size() > INT32_MAX) {
    fail("the result would be larger than the 2 GiB that an ONNX file can hold");
  }
  pbf_writer(message).add_bytes(field, bytes.data(), bytes.size());
}

class Rewriter {
 public:
  Rewriter(const SharedBytes& file, ExternalData& external, const Model& edited)
      : tensors_{file, external}, edited_(edited) {}

  std::string model() const {
    std::string result;
    pbf_writer(result).add_int64(1, edited_.ir_version);
    const std::string_view file = tensors_.file.text();
    for (const Field& field : fields_of({file.data(), file.size()})) {
      if (field.number == 7 && field.message) {
        add_bytes(result, 7, main_graph(*field.message));
      } else if (field.number == 8 && field.message && is_standard(*field.message)) {
        std::string opset;
        pbf_writer(opset).add_int64(2, edited_.opset);
        add_bytes(result, 8, opset);
      } else if (field.number != 1) {
        copy(field, field.number == 25 ? Kind::Function : Kind::Other, result);
      }
    }
    return result;
  }

 private:
  static bool is_standard(pbf_reader opset) {
    const std::string domain = find_string(opset, 1);
    return domain.empty() || domain == "ai.onnx";
  }

  static std::vector<std::string> outputs_of(pbf_reader node) {
    std::vector<std::string> names;
    while (node.next(2, pbf_wire_type::length_delimited)) names.push_back(node.get_string());
    return names;
  }

  void copy(const Field& field, Kind kind, std::string& to) const {
    const bool is_plain = kind == Kind::Other || !field.message ||
                          (kind == Kind::Tensor && find_integer(*field.message, 14) != 1);
    if (is_plain) {
      to += field.encoded;
    } else if (kind == Kind::Tensor) {
      add_bytes(to, field.number, with_own_data(*field.message));
    } else {
      std::string message;
      for (const Field& inner : fields_of(*field.message))
        copy(inner, kind_of(kind, inner.number), message);
      add_bytes(to, field.number, message);
    }
  }

  std::string with_own_data(pbf_reader external) const {
    std::string result;
    std::map<std::string, std::string> place;
    for (const Field& field : fields_of(external)) {
      if (field.number == 13 && field.message) read_entry(*field.message, place);
      if (field.number != 13 && field.number != 14) result += field.encoded;
    }
    const NamedTensor read = tensors_.dense(external);
    const auto* tensor = std::get_if<Tensor>(&read.value);
    if (tensor == nullptr) fail("the external tensor \"{}\" holds no numbers", read.name);
    const int64_t size = bytes_in_file(tensor->dtype(), tensor->count());
    add_bytes(result, 9, tensors_.external.read(place, size).text());
    return result;
  }

  static std::string encode(const std::string& name, const Initializer& value) {
    const auto* tensor = std::get_if<Tensor>(&value);
    if (tensor == nullptr || is_coded(tensor->dtype())) {
      fail("the sparse tensor \"{}\" has a type that cannot be written", name);
    }
    return encode_tensor(name, *tensor);
  }

  std::string node(const Node& edited, pbf_reader original) const {
    std::string result;
    for (const std::string& input : edited.inputs) add_bytes(result, 1, input);
    for (const Field& field : fields_of(original)) {
      const bool is_dropped = field.number == 5 && field.message &&
                              !edited.attributes.contains(find_string(*field.message, 1));
      if (field.number != 1 && !is_dropped) copy(field, kind_of(Kind::Node, field.number), result);
    }
    return result;
  }

  void add_nodes(pbf_reader graph, std::string& to) const {
    std::map<std::pair<std::string, std::vector<std::string>>, pbf_reader> originals;
    while (graph.next(1, pbf_wire_type::length_delimited)) {
      const pbf_reader original = graph.get_message();
      originals[{find_string(original, 4), outputs_of(original)}] = original;
    }
    for (const Node& edited : edited_.graph.nodes) {
      const auto found = originals.find({edited.op_type, edited.outputs});
      add_bytes(to, 1,
                found != originals.end() ? node(edited, found->second) : encode_node(edited));
    }
  }

  std::string main_graph(pbf_reader original) const {
    const Graph& graph = edited_.graph;
    std::set<std::string> inputs;
    std::set<std::string> results;
    for (const Input& input : graph.inputs) inputs.insert(input.name);
    for (const Node& node : graph.nodes) results.insert(node.outputs.begin(), node.outputs.end());
    auto unwritten = graph.initializers;
    const auto stays = [&](const Field& field) {
      if (!field.message) return true;
      switch (field.number) {
        case 5: return unwritten.erase(find_string(*field.message, 8)) > 0;
        case 11: return inputs.contains(find_string(*field.message, 1));
        case 13: return results.contains(find_string(*field.message, 1));  // Its value_info.
        default: return field.number != 1 && field.number != 15;  // Sparse tensors become dense.
      }
    };

    std::string result;
    add_nodes(original, result);
    for (const Field& field : fields_of(original)) {
      if (stays(field)) copy(field, kind_of(Kind::Graph, field.number), result);
    }
    for (const auto& [name, value] : unwritten) add_bytes(result, 5, encode(name, value));
    return result;
  }

  TensorReader tensors_;
  const Model& edited_;
};

}  // namespace

std::string rewrite_model(const SharedBytes& file, ExternalData& external, const Model& edited) {
  return Rewriter(file, external, edited).model();
}

}  // namespace lissom::onnx
