#include "offload/weights.h"

#include <algorithm>
#include <cstring>

#include "base/parallel.h"

namespace lissom::offload {

Tensor converted(const Tensor& weights, DType dtype) {
  constexpr int64_t kChunk = 1 << 18;
  Tensor from = weights.dense();
  if (from.dtype() == dtype) return from;
  Tensor to(dtype, from.shape());
  const int64_t count = from.count();
  const auto narrow = dtype == DType::F16 ? float_to_f16 : float_to_bf16;
  parallel_for((count + kChunk - 1) / kChunk, [&](size_t chunk) {
    const int64_t first = static_cast<int64_t>(chunk) * kChunk;
    for (int64_t i = first; i < std::min(first + kChunk, count); ++i) {
      if (from.dtype() != DType::F32) {
        to.set_float(i, from.get_float(i));
        continue;
      }
      float number = 0;
      std::memcpy(&number, from.data() + i * sizeof number, sizeof number);
      const uint16_t bits = narrow(number);
      std::memcpy(to.mutable_data() + i * sizeof bits, &bits, sizeof bits);
    }
  });
  return to;
}

}  // namespace lissom::offload
