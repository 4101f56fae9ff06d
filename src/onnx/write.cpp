// The fields' numbers are those of onnx.proto.
#include "onnx/write.h"

#include <limits>
#include <protozero/pbf_writer.hpp>

#include "base/error.h"
#include "base/overloaded.h"
#include "onnx/packed_bits.h"

namespace lissom::onnx {
namespace {

using protozero::pbf_writer;

void add_text(pbf_writer& out, uint32_t field, std::string_view text) {
  out.add_string(field, text.data(), text.size());
}

// Gives its AttributeType.
int add_value(pbf_writer& out, const Attribute& attribute) {
  const Overloaded add = {
      [&](double value) { return out.add_float(2, static_cast<float>(value)), 1; },
      [&](int64_t value) { return out.add_int64(3, value), 2; },
      [&](const std::string& value) { return out.add_string(4, value), 3; },
      [&](const Tensor& value) { return out.add_message(5, encode_tensor("", value)), 4; },
      [&](const std::vector<double>& values) {
        for (const double value : values) out.add_float(7, static_cast<float>(value));
        return 6;
      },
      [&](const std::vector<int64_t>& values) {
        for (const int64_t value : values) out.add_int64(8, value);
        return 7;
      },
      [&](const std::vector<std::string>& values) {
        for (const std::string& value : values) out.add_string(9, value);
        return 8;
      },
      [](const auto& /*other*/) -> int { bug("this kind of attribute cannot be written"); }};
  return std::visit(add, attribute);
}

std::string encode_shape(const std::vector<Size>& shape) {
  std::string bytes;
  pbf_writer out(bytes);
  for (const Size& size : shape) {
    pbf_writer dimension(out, 1);
    if (const auto* count = std::get_if<int64_t>(&size)) {
      dimension.add_int64(1, *count);
    } else {
      dimension.add_string(2, std::get<std::string>(size));
    }
  }
  return bytes;
}

void declare(pbf_writer& graph, uint32_t field, const Input& value) {
  pbf_writer info(graph, field);
  info.add_string(1, value.name);
  pbf_writer type(info, 2);
  pbf_writer tensor(type, 1);
  tensor.add_int64(1, type_number(std::get<DType>(value.dtype)));
  if (value.shape) tensor.add_message(2, encode_shape(*value.shape));
}

void add_graph(pbf_writer& model, const Graph& graph, std::string_view name,
               std::span<const Input> outputs) {
  pbf_writer out(model, 7);
  for (const Node& node : graph.nodes) out.add_message(1, encode_node(node));
  add_text(out, 2, name);
  for (const auto& [label, value] : graph.initializers) {
    out.add_message(5, encode_tensor(label, std::get<Tensor>(value)));
  }
  for (const Input& input : graph.inputs) declare(out, 11, input);
  for (const Input& output : outputs) declare(out, 12, output);
}

}  // namespace

int64_t type_number(DType dtype) {
  constexpr int64_t kNumbers = 64;
  for (int64_t number = 1; number < kNumbers; ++number) {
    const auto type = element_type(number);
    const DType* known = std::get_if<DType>(&type);
    if (known != nullptr && *known == dtype) return number;
  }
  bug("ONNX has no number for {}", dtype);
}

std::string encode_tensor(std::string_view name, const Tensor& tensor) {
  ensure(tensor.dtype() != DType::String && bit_width(tensor.dtype()) % 8 == 0,
         "a tensor of {} cannot be written", tensor.dtype());
  std::string bytes;
  pbf_writer out(bytes);
  for (const int64_t size : tensor.shape()) out.add_int64(1, size);
  out.add_int64(2, type_number(tensor.dtype()));
  if (!name.empty()) add_text(out, 8, name);
  const Tensor dense = tensor.dense();
  out.add_bytes(9, reinterpret_cast<const char*>(dense.data()), dense.bytes());
  return bytes;
}

std::string encode_node(const Node& node) {
  std::string bytes;
  pbf_writer out(bytes);
  for (const std::string& input : node.inputs) out.add_string(1, input);
  for (const std::string& output : node.outputs) out.add_string(2, output);
  out.add_string(3, node.name);
  out.add_string(4, node.op_type);
  for (const auto& [name, value] : node.attributes) {
    pbf_writer attribute(out, 5);
    attribute.add_string(1, name);
    const int type = add_value(attribute, value);
    attribute.add_enum(20, type);
  }
  if (!node.domain.empty()) out.add_string(7, node.domain);
  return bytes;
}

std::string encode_model(const Model& model, std::string_view name,
                         std::span<const Input> outputs) {
  constexpr int64_t kRoomForNodes = 16 << 20;
  int64_t weights = 0;
  for (const auto& entry : model.graph.initializers)
    weights += std::get<Tensor>(entry.second).bytes();
  if (weights > std::numeric_limits<int32_t>::max() - kRoomForNodes) {
    fail("its {} bytes of weights do not fit into the 2 GB of an ONNX file", weights);
  }
  std::string bytes;
  bytes.reserve(weights + weights / 16);
  pbf_writer out(bytes);
  out.add_int64(1, model.ir_version);
  out.add_string(2, "lissom");
  add_graph(out, model.graph, name, outputs);
  pbf_writer(out, 8).add_int64(2, model.opset);
  return bytes;
}

}  // namespace lissom::onnx
