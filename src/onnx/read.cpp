#include "onnx/read.h"

#include <cstring>
#include <protozero/pbf_reader.hpp>

#include "base/error.h"

namespace lissom::onnx {
namespace {

using protozero::pbf_reader;
using protozero::pbf_wire_type;
using protozero::tag_and_type;

// A field's number in onnx.proto, with the way that it is encoded.
constexpr uint32_t varint(uint32_t field) { return tag_and_type(field, pbf_wire_type::varint); }
constexpr uint32_t fixed32(uint32_t field) { return tag_and_type(field, pbf_wire_type::fixed32); }
constexpr uint32_t fixed64(uint32_t field) { return tag_and_type(field, pbf_wire_type::fixed64); }
constexpr uint32_t bytes(uint32_t field) {
  return tag_and_type(field, pbf_wire_type::length_delimited);
}

// Repeated numbers may come one at a time or packed.
void append(pbf_reader& field, std::vector<int64_t>& values) {
  if (field.wire_type() == pbf_wire_type::varint) return values.push_back(field.get_int64());
  for (const int64_t value : field.get_packed_int64()) values.push_back(value);
}

void append(pbf_reader& field, std::vector<double>& values, DType packed_type) {
  if (field.wire_type() == pbf_wire_type::fixed32) return values.push_back(field.get_float());
  if (field.wire_type() == pbf_wire_type::fixed64) return values.push_back(field.get_double());
  if (packed_type == DType::F32) {
    for (const float value : field.get_packed_float()) values.push_back(value);
  } else {
    for (const double value : field.get_packed_double()) values.push_back(value);
  }
}

void read_entry(pbf_reader message, std::map<std::string, std::string>& entries) {
  std::string key;
  std::string value;
  while (message.next()) {
    switch (message.tag_and_type()) {
      case bytes(1): key = message.get_string(); break;
      case bytes(2): value = message.get_string(); break;
      default: message.skip();
    }
  }
  entries[key] = std::move(value);
}

// The last field of that number in a message.
std::optional<pbf_reader> find_message(pbf_reader message, uint32_t field) {
  std::optional<pbf_reader> found;
  while (message.next(field, pbf_wire_type::length_delimited)) found = message.get_message();
  return found;
}

std::string find_string(pbf_reader message, uint32_t field) {
  const std::optional<pbf_reader> found = find_message(message, field);
  return found ? found->data().to_string() : "";
}

std::optional<int64_t> find_integer(pbf_reader message, uint32_t field) {
  std::optional<int64_t> found;
  while (message.next(field, pbf_wire_type::varint)) found = message.get_int64();
  return found;
}

Size read_size(pbf_reader message) {
  const int64_t count = find_integer(message, 1).value_or(-1);
  return count >= 0 ? Size(count) : Size(find_string(message, 2));
}

Input read_input(pbf_reader message) {
  Input input{.name = find_string(message, 1)};
  const std::optional<pbf_reader> type = find_message(message, 2);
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

struct TensorFields {
  std::string name;
  int64_t type = 0;
  Tensor::Sizes shape;
  std::optional<SharedBytes> raw;
  std::vector<int64_t> integers;  // Also the bits of half floats.
  std::vector<double> reals;
  bool is_external = false;
  std::map<std::string, std::string> external;
};

Tensor from_numbers(DType dtype, const TensorFields& fields, int64_t count) {
  const bool is_real = dtype == DType::F32 || dtype == DType::F64;
  const size_t given = is_real ? fields.reals.size() : fields.integers.size();
  if (given != count) fail("{}{} needs {} elements, got {}", dtype, fields.shape, count, given);
  Tensor tensor(dtype, fields.shape);
  for (int64_t i = 0; i < count; ++i) {
    if (is_real) {
      tensor.set_float(i, fields.reals[i]);
    } else if (is_half(dtype)) {
      std::memcpy(tensor.mutable_data() + 2 * i, &fields.integers[i], 2);
    } else {
      tensor.set_int(i, fields.integers[i]);
    }
  }
  return tensor;
}

class Reader {
 public:
  Reader(const SharedBytes& bytes, ExternalData& external) : bytes_(bytes), external_(external) {}

  Model read() && {
    bool has_graph = false;
    const std::string_view file = bytes_.text();
    for (pbf_reader message(file.data(), file.size()); message.next();) {
      switch (message.tag_and_type()) {
        case bytes(7):
          read_graph(message.get_message());
          has_graph = true;
          break;
        case bytes(8): read_opset(message.get_message()); break;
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

  void read_opset(pbf_reader message) {
    has_opset_ = true;
    if (!domain(find_string(message, 1)).empty()) return;
    model_.opset = find_integer(message, 2).value_or(0);
  }

  void read_graph(pbf_reader message) {
    while (message.next()) {
      switch (message.tag_and_type()) {
        case bytes(1): model_.nodes.push_back(read_node(message.get_message())); break;
        case bytes(5): {
          const TensorFields fields = read_tensor(message.get_message());
          model_.initializers[fields.name] = make_tensor(fields);
          break;
        }
        case bytes(11): model_.inputs.push_back(read_input(message.get_message())); break;
        case bytes(12): model_.outputs.push_back(find_string(message.get_message(), 1)); break;
        case bytes(15):
          if (const std::optional<pbf_reader> values = find_message(message.get_message(), 1)) {
            model_.initializers[find_string(*values, 8)] = Unsupported{"a sparse tensor"};
          }
          break;
        default: message.skip();
      }
    }
  }

  Node read_node(pbf_reader message) {
    Node node;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case bytes(1): node.inputs.push_back(message.get_string()); break;
        case bytes(2): node.outputs.push_back(message.get_string()); break;
        case bytes(3): node.name = message.get_string(); break;
        case bytes(4): node.op_type = message.get_string(); break;
        case bytes(5): {
          const pbf_reader attribute = message.get_message();
          node.attributes[find_string(attribute, 1)] = read_attribute(attribute);
          break;
        }
        case bytes(7): node.domain = domain(message.get_string()); break;
        default: message.skip();
      }
    }
    return node;
  }

  Attribute read_attribute(pbf_reader message) {
    // The numbers of AttributeProto.AttributeType.
    enum Kind : uint8_t { kFloat = 1, kInt, kString, kTensor, kFloats = 6, kInts };
    const pbf_reader whole = message;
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
        default: message.skip();
      }
    }
    switch (find_integer(whole, 20).value_or(0)) {
      case kFloat: return real;
      case kInt: return find_integer(whole, 3).value_or(0);
      case kString: return find_string(whole, 4);
      case kTensor:
        return std::visit([](auto value) -> Attribute { return value; },
                          make_tensor(read_tensor(find_message(whole, 5).value_or(pbf_reader()))));
      case kFloats: return reals;
      case kInts: return integers;
      default: return Unsupported{"an attribute of this kind"};
    }
  }

  TensorFields read_tensor(pbf_reader message) const {
    TensorFields fields;
    while (message.next()) {
      switch (message.tag_and_type()) {
        case varint(1):
        case bytes(1): append(message, fields.shape); break;
        case varint(2): fields.type = message.get_int64(); break;
        case fixed32(4):
        case bytes(4): append(message, fields.reals, DType::F32); break;
        case fixed64(10):
        case bytes(10): append(message, fields.reals, DType::F64); break;
        case varint(5):
        case bytes(5):
        case varint(7):
        case bytes(7):
        case varint(11):
        case bytes(11): append(message, fields.integers); break;
        case bytes(8): fields.name = message.get_string(); break;
        case bytes(9): {
          const protozero::data_view raw = message.get_view();
          fields.raw = bytes_.part(raw.data() - bytes_.text().data(), raw.size());
          break;
        }
        case bytes(13): read_entry(message.get_message(), fields.external); break;
        case varint(14): fields.is_external = message.get_int64() == 1; break;
        default: message.skip();
      }
    }
    return fields;
  }

  std::variant<Unsupported, Tensor> make_tensor(const TensorFields& fields) {
    const std::variant<Unsupported, DType> type = element_type(fields.type);
    if (const auto* unsupported = std::get_if<Unsupported>(&type)) return *unsupported;
    return with_context(str("tensor \"{}\"", fields.name), [&] {
      const Tensor blank(std::get<DType>(type), fields.shape, nullptr);
      const std::optional<SharedBytes> raw =
          fields.is_external ? external_.read(fields.external, blank.bytes()) : fields.raw;
      if (!raw) return from_numbers(blank.dtype(), fields, blank.count());
      if (raw->size != blank.bytes()) {
        fail("{}{} needs {} bytes, got {}", blank.dtype(), fields.shape, blank.bytes(), raw->size);
      }
      return Tensor(blank.dtype(), fields.shape, raw->data);
    });
  }

  const SharedBytes& bytes_;
  ExternalData& external_;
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
