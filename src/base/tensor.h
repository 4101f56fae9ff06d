// An array on the host, of known sizes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/dtype.h"

namespace lissom {

// Copies share their bytes. Strides make transposes and slices of weights free until packing.
class Tensor {
 public:
  using Sizes = std::vector<int64_t>;

  Tensor() = default;
  // Dense, zeroed and aligned to 64 bytes.
  Tensor(DType dtype, Sizes shape);
  // Dense, over bytes that `data` keeps alive, such as part of a mapped file. They need not be
  // aligned, and must not be written through this tensor.
  Tensor(DType dtype, Sizes shape, std::shared_ptr<const std::byte> data);

  DType dtype() const { return dtype_; }
  const Sizes& shape() const { return shape_; }
  const Sizes& strides() const { return strides_; }  // In elements.
  int64_t count() const;
  int64_t bytes() const { return count() * size_of(dtype_); }
  bool is_dense() const;

  const std::byte* data() const { return data_.get(); }
  std::byte* mutable_data() { return data_.get(); }
  const std::shared_ptr<std::byte>& storage() const { return data_; }

  // Where element `index`, counted in row-major order, lies: in elements from data().
  int64_t offset_of(int64_t index) const;

  // Elements by row-major index, converted as by a C cast.
  double get_float(int64_t index) const;
  int64_t get_int(int64_t index) const;
  void set_float(int64_t index, double value);
  void set_int(int64_t index, int64_t value);

  // The same bytes, seen another way. `offset` is in elements from data().
  Tensor view(Sizes shape, Sizes strides, int64_t offset = 0) const;
  // Itself if it is dense, else a dense copy.
  Tensor dense() const;
  // dense(), with another shape of as many elements.
  Tensor reshaped(const Sizes& shape) const;
  // Copies the elements of `source`, which has this shape and type.
  void copy_from(const Tensor& source);

 private:
  DType dtype_ = DType::F32;
  Sizes shape_;
  Sizes strides_;
  std::shared_ptr<std::byte> data_;
};

// Equal types, shapes and bits.
bool operator==(const Tensor& a, const Tensor& b);

Tensor integer_vector(DType dtype, const std::vector<int64_t>& values);

Tensor::Sizes dense_strides(const Tensor::Sizes& shape);

}  // namespace lissom
