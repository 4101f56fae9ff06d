#include "onnx/read_tensor.h"

#include <cstring>

#include "base/error.h"
#include "onnx/limits.h"
#include "onnx/packed_bits.h"

namespace lissom::onnx {
namespace {

struct TensorFields {
  std::string name;
  int64_t type = 0;
  Tensor::Sizes shape;
  std::optional<SharedBytes> raw;
  std::vector<int64_t> integers;  // Also the bits of half floats.
  std::vector<double> reals;
  std::vector<std::string> strings;
  bool is_external = false;
  std::map<std::string, std::string> external;
};

Tensor unpacked(DType dtype, const Tensor::Sizes& shape, const std::byte* packed) {
  Tensor tensor(dtype, shape);
  unpack_bits(packed, bit_width(dtype),
              {tensor.mutable_data(), static_cast<size_t>(tensor.count())});
  return tensor;
}

// Each number is a byte that holds several elements.
Tensor from_packed_numbers(DType dtype, const TensorFields& fields, int64_t count) {
  const int64_t needed = bytes_in_file(dtype, count);
  if (std::ssize(fields.integers) != needed) {
    fail("{}{} needs {} bytes, got {}", dtype, fields.shape, needed, fields.integers.size());
  }
  std::vector<std::byte> packed(needed);
  for (int64_t i = 0; i < needed; ++i) packed[i] = static_cast<std::byte>(fields.integers[i]);
  return unpacked(dtype, fields.shape, packed.data());
}

Tensor from_numbers(DType dtype, const TensorFields& fields, int64_t count) {
  if (bit_width(dtype) <= 4) return from_packed_numbers(dtype, fields, count);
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

TensorFields read_fields(pbf_reader message, const SharedBytes& file) {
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
      case bytes(6): fields.strings.push_back(message.get_string()); break;
      case bytes(8): fields.name = message.get_string(); break;
      case bytes(9): {
        const protozero::data_view raw = message.get_view();
        fields.raw = file.part(raw.data() - file.text().data(), raw.size());
        break;
      }
      case bytes(13): read_entry(message.get_message(), fields.external); break;
      case varint(14): fields.is_external = message.get_int64() == 1; break;
      default: message.skip();
    }
  }
  return fields;
}

Initializer make_tensor(const TensorFields& fields, ExternalData& external) {
  const std::variant<Unsupported, DType> type = element_type(fields.type);
  if (const auto* unsupported = std::get_if<Unsupported>(&type)) return *unsupported;
  return with_context(str("tensor \"{}\"", fields.name), [&]() -> Initializer {
    refuse_high_rank(std::ssize(fields.shape));
    const Tensor blank(std::get<DType>(type), fields.shape, nullptr);
    if (blank.dtype() == DType::String) {
      if (std::ssize(fields.strings) != blank.count())
        fail("string{} needs {} elements, got {}", fields.shape, blank.count(),
             fields.strings.size());
      return StringTensor{fields.shape, fields.strings};
    }
    const int64_t size = bytes_in_file(blank.dtype(), blank.count());
    const std::optional<SharedBytes> raw =
        fields.is_external ? external.read(fields.external, size) : fields.raw;
    if (!raw) return from_numbers(blank.dtype(), fields, blank.count());
    if (raw->size != size) {
      fail("{}{} needs {} bytes, got {}", blank.dtype(), fields.shape, size, raw->size);
    }
    if (bit_width(blank.dtype()) < 8) return unpacked(blank.dtype(), fields.shape, raw->data.get());
    return Tensor(blank.dtype(), fields.shape, raw->data);
  });
}

// Each position is either one number or has one for each axis.
Tensor scattered(const Tensor& values, const Tensor& positions, const Tensor::Sizes& shape) {
  if (Tensor(values.dtype(), shape, nullptr).bytes() > kMostMadeBytes) {
    fail("a sparse tensor may stand for at most {} bytes, not {}{}", kMostMadeBytes, values.dtype(),
         shape);
  }
  Tensor dense(values.dtype(), shape);
  const bool is_flat = positions.shape().size() == 1;
  const Tensor::Sizes sizes = is_flat ? Tensor::Sizes{dense.count()} : shape;
  if (positions.count() != values.count() * std::ssize(sizes)) {
    fail("{} values cannot have indices of the shape {}", values.count(), positions.shape());
  }
  const int width = size_of(values.dtype());
  for (int64_t i = 0, next = 0; i < values.count(); ++i) {
    int64_t place = 0;
    for (const int64_t size : sizes) {
      const int64_t index = positions.get_int(next++);
      if (index < 0 || index >= size) fail("the index {} lies outside the shape {}", index, shape);
      place = place * size + index;
    }
    std::memcpy(dense.mutable_data() + place * width, values.data() + i * width, width);
  }
  return dense;
}

}  // namespace

NamedTensor TensorReader::dense(pbf_reader message) const {
  const TensorFields fields = read_fields(message, file);
  return {fields.name, make_tensor(fields, external)};
}

NamedTensor TensorReader::sparse(pbf_reader message) const {
  NamedTensor values = dense(find_message(message, 1).value_or(pbf_reader()));
  const NamedTensor indices = dense(find_message(message, 2).value_or(pbf_reader()));
  Tensor::Sizes shape;
  while (message.next(3)) append(message, shape);
  const auto* numbers = std::get_if<Tensor>(&values.value);
  const auto* positions = std::get_if<Tensor>(&indices.value);
  if (numbers == nullptr || positions == nullptr)
    return {values.name, Unsupported{"a sparse tensor that holds no numbers"}};
  return {values.name, with_context(str("tensor \"{}\"", values.name),
                                    [&] { return scattered(*numbers, *positions, shape); })};
}

}  // namespace lissom::onnx
