#include "base/tensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/aligned.h"
#include "base/error.h"

namespace lissom {
namespace {

constexpr size_t kAlignment = 64;

template <class T>
T read(const std::byte* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

template <class T>
void write(std::byte* at, T value) {
  std::memcpy(at, &value, sizeof value);
}

// C++ leaves a float beyond the integer's range undefined. Here it goes to the nearest end.
template <class Integer>
Integer saturate(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  return value >= static_cast<double>(Limits::max()) ? Limits::max() : static_cast<Integer>(value);
}

int64_t checked_count(const Tensor::Sizes& shape) {
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    fail("the shape {} has a negative size", shape);
  }
  int64_t nonzero = 8;  // Leaves room for the widest element.
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(nonzero, std::max<int64_t>(size, 1), &nonzero)) {
      fail("the shape {} is too large", shape);
    }
    count *= size;
  }
  return count;
}

void copy_row(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step,
              int64_t count, int64_t width) {
  if (to_step == width && from_step == width) {
    std::memcpy(to, from, count * width);
  } else if (width == 4) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, 4);
  } else {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, width);
  }
}

}  // namespace

Tensor::Sizes dense_strides(const Tensor::Sizes& shape) {
  Tensor::Sizes strides(shape.size(), 1);
  for (size_t i = shape.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * shape[i - 1];
  return strides;
}

Tensor::Tensor(DType dtype, Sizes shape) : Tensor(dtype, std::move(shape), nullptr) {
  data_ = allocate_aligned(bytes(), kAlignment);
  std::memset(data_.get(), 0, bytes());
}

Tensor::Tensor(DType dtype, Sizes shape, std::shared_ptr<const std::byte> data)
    : dtype_(dtype),
      shape_(std::move(shape)),
      data_(std::const_pointer_cast<std::byte>(std::move(data))) {
  checked_count(shape_);
  strides_ = dense_strides(shape_);
}

int64_t Tensor::count() const {
  int64_t count = 1;
  for (const int64_t size : shape_) count *= size;
  return count;
}

bool Tensor::is_dense() const {
  int64_t expected = 1;
  for (size_t i = shape_.size(); i-- > 0; expected *= shape_[i]) {
    if (shape_[i] != 1 && strides_[i] != expected) return count() == 0;
  }
  return true;
}

int64_t Tensor::offset_of(int64_t index) const {
  int64_t offset = 0;
  for (size_t i = shape_.size(); i-- > 0; index /= shape_[i]) {
    offset += index % shape_[i] * strides_[i];
  }
  return offset;
}

double Tensor::get_float(int64_t index) const {
  const std::byte* at = data() + offset_of(index) * size_of(dtype_);
  switch (dtype_) {
    case DType::F16: return f16_to_float(read<uint16_t>(at));
    case DType::BF16: return bf16_to_float(read<uint16_t>(at));
    case DType::F32: return read<float>(at);
    case DType::F64: return read<double>(at);
    case DType::U64: return static_cast<double>(read<uint64_t>(at));
    default: return static_cast<double>(get_int(index));
  }
}

int64_t Tensor::get_int(int64_t index) const {
  const std::byte* at = data() + offset_of(index) * size_of(dtype_);
  switch (storage_type(dtype_)) {
    case DType::Bool: return read<uint8_t>(at) != 0 ? 1 : 0;
    case DType::I8: return read<int8_t>(at);
    case DType::U8: return read<uint8_t>(at);
    case DType::I16: return read<int16_t>(at);
    case DType::U16: return read<uint16_t>(at);
    case DType::I32: return read<int32_t>(at);
    case DType::U32: return read<uint32_t>(at);
    case DType::I64:
    case DType::U64: return read<int64_t>(at);
    default: return saturate<int64_t>(get_float(index));
  }
}

void Tensor::set_float(int64_t index, double value) {
  std::byte* at = mutable_data() + offset_of(index) * size_of(dtype_);
  switch (dtype_) {
    case DType::F16: return write(at, float_to_f16(static_cast<float>(value)));
    case DType::BF16: return write(at, float_to_bf16(static_cast<float>(value)));
    case DType::F32: return write(at, static_cast<float>(value));
    case DType::F64: return write(at, value);
    case DType::Bool: return write(at, value != 0);
    case DType::U64: return write(at, saturate<uint64_t>(value));
    default: return set_int(index, saturate<int64_t>(value));
  }
}

void Tensor::set_int(int64_t index, int64_t value) {
  if (is_float(dtype_)) return set_float(index, static_cast<double>(value));
  if (dtype_ == DType::Bool) value = value != 0 ? 1 : 0;
  // The low bytes come first, so this truncates.
  std::memcpy(mutable_data() + offset_of(index) * size_of(dtype_), &value, size_of(dtype_));
}

Tensor Tensor::view(Sizes shape, Sizes strides, int64_t offset) const {
  checked_count(shape);
  Tensor result = *this;
  result.shape_ = std::move(shape);
  result.strides_ = std::move(strides);
  result.data_ = std::shared_ptr<std::byte>(data_, data_.get() + offset * size_of(dtype_));
  return result;
}

Tensor Tensor::dense() const {
  if (is_dense()) return view(shape_, dense_strides(shape_));
  Tensor copy(dtype_, shape_);
  copy.copy_from(*this);
  return copy;
}

Tensor Tensor::reshaped(const Sizes& shape) const {
  return dense().view(shape, dense_strides(shape));
}

void Tensor::copy_from(const Tensor& source) {
  ensure(source.dtype_ == dtype_ && source.shape_ == shape_, "copy between unlike tensors");
  const int64_t width = size_of(dtype_);
  const int64_t row = shape_.empty() ? 1 : shape_.back();
  const int64_t to_step = shape_.empty() ? width : strides_.back() * width;
  const int64_t from_step = shape_.empty() ? width : source.strides_.back() * width;
  for (int64_t i = 0, total = count(); i < total; i += row) {
    copy_row(mutable_data() + offset_of(i) * width, to_step,
             source.data() + source.offset_of(i) * width, from_step, row, width);
  }
}

Tensor integer_vector(DType dtype, const std::vector<int64_t>& values) {
  Tensor tensor(dtype, {std::ssize(values)});
  for (int64_t i = 0; i < std::ssize(values); ++i) tensor.set_int(i, values[i]);
  return tensor;
}

bool operator==(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  if (a.count() == 0 || (a.data() == b.data() && a.strides() == b.strides())) return true;
  return std::memcmp(a.dense().data(), b.dense().data(), a.bytes()) == 0;
}

}  // namespace lissom
