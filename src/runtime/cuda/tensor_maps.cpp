#include "runtime/cuda/tensor_maps.h"

#include <algorithm>
#include <bit>

#include "runtime/cuda/driver.h"

namespace lissom::runtime::cuda {
namespace {

constexpr size_t kMostAxes = 5;

// Elements are only moved, so any type of their size will do: u8, u16, u32 or u64.
int32_t type_of_size(int bytes) { return bytes == 8 ? 4 : bytes / 2; }

// Its enums are given as numbers: no interleaving, whole lines into the cache, and zeros outside.
using Encode = Call<void*, int32_t, uint32_t, int64_t, const uint64_t*, const uint64_t*,
                    const uint32_t*, const uint32_t*, int32_t, int32_t, int32_t, int32_t>;

void encode(const TensorMap& map, const std::vector<int64_t>& arguments, SizedMap& sized) {
  static const Encode call("cuTensorMapEncodeTiled");
  constexpr std::array<uint32_t, kMostAxes> kSteps = {1, 1, 1, 1, 1};
  std::array<uint64_t, kMostAxes> shape{};
  std::array<uint64_t, kMostAxes> strides{};
  std::array<uint32_t, kMostAxes> box{};
  std::ranges::copy(sized.shape, shape.begin());
  std::ranges::copy(sized.strides, strides.begin());
  std::ranges::copy(map.box, box.begin());
  int64_t address = arguments[map.address];
  // No map can be empty. Kernels stay outside the one that stands in, which lies at the status.
  if (std::ranges::count(sized.shape, 0) > 0) {
    shape.fill(1);
    strides.fill(16);
    address = arguments.end()[-2];
  }
  const int32_t swizzle = map.swizzle == 0 ? 0 : std::countr_zero<unsigned>(map.swizzle) - 4;
  call(sized.encoded.data(), type_of_size(map.element_bytes), static_cast<uint32_t>(map.box.size()),
       address, shape.data(), strides.data(), box.data(), kSteps.data(), 0, swizzle, 2, 0);
}

}  // namespace

void encode_tensor_maps(SizedLaunch& launch) {
  for (size_t i = 0; i < launch.tensor_maps.size(); ++i) {
    encode(launch.step->tensor_maps[i], launch.arguments, launch.tensor_maps[i]);
  }
}

}  // namespace lissom::runtime::cuda
