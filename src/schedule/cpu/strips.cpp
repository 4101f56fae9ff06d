#include "schedule/cpu/strips.h"

#include <cstring>

#include "schedule/cpu/tile.h"

namespace lissom::schedule::cpu {
namespace {

// It looks at all that lies between the first element and the last, in whatever order.
bool has_only_bf16_values(const Tensor& floats) {
  int64_t last = 0;
  for (size_t axis = 0; axis < floats.shape().size(); ++axis) {
    if (floats.strides()[axis] < 0 || floats.shape()[axis] == 0) return false;
    last += (floats.shape()[axis] - 1) * floats.strides()[axis];
  }
  const std::byte* const bytes = floats.data();
  for (int64_t i = 0; i <= last; ++i) {
    uint16_t low_half = 0;
    std::memcpy(&low_half, bytes + i * sizeof(float), sizeof low_half);
    if (low_half != 0) return false;
  }
  return true;
}

// Most language models are trained in bf16, and only widened when they are exported.
kernel::Expr narrowed(const Task& task, const kernel::Expr& factor) {
  const Access access = as_access(factor).value();
  const Tensor& source = *task.constant(access.buffer);
  kernel::Expr element = load(access.buffer, access.indices);
  if (factor.type().dtype != DType::F32) return factor;
  if (is_half(source.dtype())) return element;
  const bool fits = source.dtype() == DType::F32 && has_only_bf16_values(source);
  return fits ? cast(element, DType::BF16) : factor;
}

}  // namespace

Tensor pack_strips(const Task& task, Contraction contraction) {
  contraction.b = narrowed(task, contraction.b);
  const int64_t columns = contraction.n.size().value();
  const int64_t width = choose_tile(task.target, columns).columns();
  Packing packing = panel_packing(contraction, kStrip);
  packing.batch_stride =
      divide_up(divide_up(columns, width) * width, kStrip) * kStrip * contraction.k.size().value();
  return pack_weights(task, contraction, packing);
}

}  // namespace lissom::schedule::cpu
