// Lays constant factors out for a template's inner loop.
#pragma once

#include "schedule/contraction.h"

namespace lissom::schedule {

// Element (batch, k, n) of a packed factor lies at batch * batch_stride + k_place(k) + n_place(n).
// The rest of the array is zero.
struct Packing {
  int64_t batch_stride = 0;
  std::function<int64_t(int64_t k)> k_place;
  std::function<int64_t(int64_t n)> n_place;
};

// Whether `b` is a constant that pack_weights() can take. Then batch, k and n have constant sizes.
bool can_pack(const Task& task, const Contraction& contraction);
// `b` in its own type, read straight from the model's file through any transposes and casts. Only
// integers that it widens keep their narrow type. Other tasks may share the result: do not change
// it.
Tensor pack_weights(const Task& task, const Contraction& contraction, const Packing& packing);

}  // namespace lissom::schedule
