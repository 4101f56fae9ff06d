#include "onnx/read.h"

#include <protozero/pbf_reader.hpp>

#include "base/error.h"
#include "onnx/limits.h"
#include "onnx/read_tensor.h"

namespace lissom::onnx {
namespace {

Size read_size(pbf_reader message) {
  const int64_t count = find_integer(message, 1).value_or(-1);
  return count >= 0 ? Size(count) : Size(find_string(message, 2));
}

Input read_type(std::optional<pbf_reader> type, std::string name) {
  Input input{.name = std::move(name)};
  // Optional and sequence types have the type of their element as their first field.
  const auto unwrap = [&](uint32_t field) {
    const std::optional<pbf_reader> wrapper = type ? find_message(*type, field) : std::nullopt;
    if (wrapper) type = find_message(*wrapper, 1);
    return wrapper.has_value();
  };
  input.is_optional = unwrap(9);
  input.is_sequence = unwrap(4);
  const std::optional<pbf_reader> tensor = type ? find_message(*type, 1) : std::nullopt;
  if (!tensor) return input;
  input.dtype = element_type(find_integer(*tensor, 1).value_or(0));
  if (std::optional<pbf_reader> shape = find_message(*tensor, 2)) {
    std::vector<Size>& sizes = input.shape.emplace();
    while (shape->next(1, pbf_wire_type::length_delimited)) {
      sizes.push_back(read_size(shape->get_message()));
    }
  }
  return input;
}

class Reader {
 public:
  Reader(const SharedBytes& bytes, ExternalData& external) : tensors_{bytes, external} {}

  Model read() && {
    bool has_graph = false;
    const std::string_view file = tensors_.file.text();
    for (pbf_reader message(file.data(), file.size()); message.next();) {
      switch (message.tag_and_type()) {
        case varint(1): model_.ir_version = message.get_int64(); break;
        case bytes(7):
          model_.graph = read_graph(message.get_message());
          has_graph = true;
          break;
        case bytes(8):
          model_.opset = standard_opset(message.get_message()).value_or(model_.opset);
          has_opset_ = true;
          break;
        case bytes(25): read_function(message.get_message()); break;
        case bytes(14): read_entry(message.get_message(), model_.metadata); break;
        default: message.skip();
      }
    }
    if (!has_graph) fail("not an ONNX model, or a truncated one: it has no graph");
    if (!has_opset_) fail("not an ONNX model, or a truncated one: it names no operator set");
    return std::move(model_);
  }

 private:
  static std::string domain(std::string name) { return name == "ai.onnx" ? "" : std::move(name); }

  static std::optional<int64_t> standard_opset(pbf_reader message) {
    return domain(find_string(message, 1)).empty() ? find_integer(message, 2) : std::nullopt;
  }

  Graph read_graph(pbf_reader message) {
    if (++depth_ > kDeepestNesting) fail("graphs are nested more than {} deep", kDeepestNesting);
    Graph graph;
    const auto add = [&](NamedTensor tensor) {
      graph.initializers[tensor.name] = std::move(tensor.value);
    };
    while (message.next()) {
      switch (message.tag_and_type()) {
        case bytes(1): graph.nodes.push_back(read_node(message.get_message())); break;
        case bytes(5): add(tensors_.dense(message.get_message())); break;
        case bytes(11): {
          const pbf_reader input = message.get_message();
          graph.inputs.push_back(read_type(find_message(input, 2), find_string(input, 1)));
          break;
        }
        case bytes(12): graph.outputs.push_back(find_string(message.get_message(), 1)); break;
        case bytes(15): add(tensors_.sparse(message.get_message())); break;
        default: message.skip();
      }
    }
    --depth_;
    return graph;
  }

  void read_function(pbf_reader message) {
    const Node caller{.domain = domain(find_string(message, 10)),
                      .op_type = find_string(message, 1),
                      .overload = find_string(message, 13)};
    Function& function = model_.functions[operator_name(caller)];
    while (message.next()) {
      switch (message.tag_and_type()) {
        case bytes(4): function.body.inputs.push_back({message.get_string()}); break;
        case bytes(5): function.body.outputs.push_back(message.get_string()); break;
        case bytes(7): function.body.nodes.push_back(read_node(message.get_message())); break;
        case bytes(9):
          if (const auto opset = standard_opset(message.get_message())) function.opset = opset;
          break;
        case bytes(11): add_attribute(message.get_message(), function.defaults); break;
        default: message.skip();
      }
    }
  }

  void add_attribute(pbf_reader message, Attributes& attributes) {
    attributes[find_string(message, 1)] = read_attribute(message);
  }

  Node read_node(pbf_reader message) {
    Node node;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case bytes(1): node.inputs.push_back(message.get_string()); break;
        case bytes(2): node.outputs.push_back(message.get_string()); break;
        case bytes(3): node.name = message.get_string(); break;
        case bytes(4): node.op_type = message.get_string(); break;
        case bytes(5): add_attribute(message.get_message(), node.attributes); break;
        case bytes(7): node.domain = domain(message.get_string()); break;
        case bytes(8): node.overload = message.get_string(); break;
        default: message.skip();
      }
    }
    return node;
  }

  Attribute read_attribute(pbf_reader message) {
    // The numbers of AttributeProto.AttributeType.
    enum Kind : uint8_t {
      kFloat = 1,
      kInt,
      kString,
      kTensor,
      kGraph,
      kFloats,
      kInts,
      kStrings,
      kSparseTensor = 11,
      kType = 13
    };
    const pbf_reader whole = message;
    if (find_message(whole, 21)) return Reference{find_string(whole, 21)};
    const auto part = [&](uint32_t field) {
      return find_message(whole, field).value_or(pbf_reader());
    };
    const auto as_attribute = [](const auto& value) -> Attribute { return value; };
    std::vector<std::string> strings;
    double real = 0;
    std::vector<double> reals;
    std::vector<int64_t> integers;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case fixed32(2): real = message.get_float(); break;
        case fixed32(7):
        case bytes(7): append(message, reals, DType::F32); break;
        case varint(8):
        case bytes(8): append(message, integers); break;
        case bytes(9): strings.push_back(message.get_string()); break;
        default: message.skip();
      }
    }
    switch (find_integer(whole, 20).value_or(0)) {
      case kFloat: return real;
      case kInt: return find_integer(whole, 3).value_or(0);
      case kString: return find_string(whole, 4);
      case kTensor: return std::visit(as_attribute, tensors_.dense(part(5)).value);
      case kSparseTensor: return std::visit(as_attribute, tensors_.sparse(part(22)).value);
      case kGraph: return std::make_shared<const Graph>(read_graph(part(6)));
      case kType: return read_type(part(14), "");
      case kStrings: return strings;
      case kFloats: return reals;
      case kInts: return integers;
      default: return Unsupported{"an attribute of this kind"};
    }
  }

  TensorReader tensors_;
  int depth_ = 0;
  Model model_;
  bool has_opset_ = false;
};

}  // namespace

Model read_model(const SharedBytes& bytes, ExternalData& external) {
  if (bytes.size == 0) fail("not an ONNX model: it is empty");
  try {
    return Reader(bytes, external).read();
  } catch (const protozero::end_of_buffer_exception&) {
    fail("not an ONNX model, or a truncated one: it ends in the middle of a field");
  } catch (const protozero::exception&) {
    fail("not an ONNX model, or a corrupt one: it is not valid protobuf");
  }
}

}  // namespace lissom::onnx
