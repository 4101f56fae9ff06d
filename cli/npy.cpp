#include "npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "base/error.h"
#include "base/file.h"
#include "npy_strings.h"
#include "zip.h"

namespace lissom::cli {
namespace {

using runtime::Object;

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kSuffix = ".npy";

// NumPy saves ml_dtypes' bfloat16 as two raw bytes, and most of its narrow types as one.
constexpr std::array<std::pair<std::string_view, DType>, 15> kTypes = {{
    {"b1", DType::Bool},
    {"i1", DType::I8},
    {"u1", DType::U8},
    {"i2", DType::I16},
    {"u2", DType::U16},
    {"i4", DType::I32},
    {"u4", DType::U32},
    {"i8", DType::I64},
    {"u8", DType::U64},
    {"f2", DType::F16},
    {"V2", DType::BF16},
    {"f4", DType::F32},
    {"f8", DType::F64},
    {"V1", tools::kRawByte},
    {"f1", tools::kRawByte},
}};

std::string_view take(std::string_view& bytes, size_t count) {
  if (bytes.size() < count) fail("the array is truncated");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

// A Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
std::string_view take_header(std::string_view& bytes) {
  if (take(bytes, kMagic.size()) != kMagic) fail("not a NumPy array");
  const size_t length_bytes = take(bytes, 2)[0] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, take(bytes, length_bytes).data(), length_bytes);
  return take(bytes, length);
}

// What follows the key, from `open` to `close`, without them.
std::string_view field(std::string_view header, std::string_view key, char open, char close) {
  const size_t start = header.find(open, header.find(':', header.find(key)));
  const size_t end = start == std::string_view::npos ? start : header.find(close, start + 1);
  if (end == std::string_view::npos) fail("the array's header has no {}", key);
  return header.substr(start + 1, end - start - 1);
}

DType parse_type(std::string_view description) {
  for (const auto& [name, dtype] : kTypes) {
    if (!description.empty() && description.substr(1) == name) return dtype;
  }
  if (description == "|O") fail("an object array is pickled; save strings as array.astype(str)");
  fail("the element type '{}' is not supported", description);
}

Tensor::Sizes parse_shape(std::string_view text) {
  Tensor::Sizes shape;
  for (size_t next = 0; (next = text.find_first_not_of(", ", next)) != std::string_view::npos;) {
    int64_t size = -1;
    next = std::from_chars(text.data() + next, text.data() + text.size(), size).ptr - text.data();
    if (size < 0) fail("the array's header has the bad shape ({})", text);
    shape.push_back(size);
  }
  return shape;
}

size_t byte_count(DType dtype, const Tensor::Sizes& shape) {
  int64_t bytes = size_of(dtype);
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(bytes, size, &bytes)) fail("the shape {} is too large", shape);
  }
  return bytes;
}

void swap_byte_order(Tensor& tensor) {
  const int size = size_of(tensor.dtype());
  for (int64_t start = 0, end = tensor.bytes(); start < end; start += size) {
    std::reverse(tensor.mutable_data() + start, tensor.mutable_data() + start + size);
  }
}

// 'U' for code points or 'S' for bytes, and how many of them each string has.
std::optional<std::pair<char, int64_t>> parse_string_type(std::string_view description) {
  if (description.size() < 3 || (description[1] != 'U' && description[1] != 'S'))
    return std::nullopt;
  const Tensor::Sizes length = parse_shape(description.substr(2));
  if (length.size() != 1) return std::nullopt;
  return std::pair(description[1], length[0]);
}

// Strings are read as numbers, with one more axis.
Object parse_npy(std::string_view bytes) {
  const std::string_view header = take_header(bytes);
  const std::string_view description = field(header, "descr", '\'', '\'');
  const auto strings = parse_string_type(description);
  const DType unit = strings && strings->first == 'U' ? DType::U32 : DType::U8;
  const DType dtype = strings ? unit : parse_type(description);
  Tensor::Sizes shape = parse_shape(field(header, "shape", '(', ')'));
  const auto rank = std::ssize(shape);
  if (strings) shape.push_back(strings->second);
  const bool column_major =
      field(header, "fortran_order", ':', ',').find("True") != std::string_view::npos;
  const auto in_stored_order = [&](Tensor::Sizes sizes) {
    if (column_major) std::reverse(sizes.begin(), sizes.begin() + rank);
    return sizes;
  };
  const std::string_view elements = take(bytes, byte_count(dtype, shape));

  Tensor stored(dtype, in_stored_order(shape));
  elements.copy(reinterpret_cast<char*>(stored.mutable_data()), elements.size());
  if (description.starts_with('>')) swap_byte_order(stored);
  const Tensor array = stored.view(shape, in_stored_order(stored.strides())).dense();
  return strings ? from_characters(array) : Object::of(array);
}

tools::NamedValues parse_npz(std::string_view bytes) {
  tools::NamedValues arrays;
  for (const auto& entry : unzip(bytes)) {
    std::string name = entry.first;
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    arrays[name] = with_context(str("\"{}\"", name), [&] { return parse_npy(entry.second); });
  }
  return arrays;
}

std::string_view name_of(DType dtype) {
  if (is_coded(dtype)) dtype = tools::kRawByte;
  return std::ranges::find(kTypes, dtype, [](auto pair) { return pair.second; })->first;
}

std::string format_npy(const Object& array) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kPreambleBytes = 10;
  const Tensor::Sizes& shape = array.tensor.shape();
  const bool has_strings = array.tensor.dtype() == DType::String;
  const Tensor dense = has_strings ? to_code_points(array.strings) : array.tensor.dense();
  const std::string type =
      has_strings ? str("U{}", dense.shape()[1]) : std::string(name_of(dense.dtype()));
  std::string header = str("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", type,
                           join(shape), shape.size() == 1 ? "," : "");
  header.append(kAlignment - 1 - (kPreambleBytes + header.size()) % kAlignment, ' ') += '\n';

  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  bytes += header;
  return bytes.append(reinterpret_cast<const char*>(dense.data()), dense.bytes());
}

}  // namespace

std::variant<Object, tools::NamedValues> read_arrays(const std::string& path) {
  const SharedBytes file = map_file(path);
  return with_context(path, [&]() -> std::variant<Object, tools::NamedValues> {
    if (file.text().starts_with(kMagic)) return parse_npy(file.text());
    if (file.text().starts_with("PK")) return parse_npz(file.text());
    fail(file.size == 0 ? "the file is empty"
                        : "not an .npy or .npz file; raw bytes need numpy.fromfile and numpy.save");
  });
}

void write_npz(const std::string& path, const tools::NamedValues& arrays) {
  Archive archive;
  for (const auto& [name, array] : arrays) archive[str("{}{}", name, kSuffix)] = format_npy(array);
  write_file(path, zip(archive));
}

}  // namespace lissom::cli
