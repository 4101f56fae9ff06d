#pragma once

#include <random>

#include "base/tensor.h"

namespace lissom {

// Uniform in [-scale, scale) for floats, and in [0, scale] for integers and bools. Each call gives
// other numbers.
inline Tensor random_tensor(DType dtype, Tensor::Sizes shape, double scale = 1) {
  static std::mt19937 engine;  // NOLINT(*-random-generator-seed): a failure must come back.
  std::uniform_real_distribution<double> real(-scale, scale);
  std::uniform_int_distribution<int64_t> integer(0, static_cast<int64_t>(scale));
  Tensor tensor(dtype, std::move(shape));
  for (int64_t i = 0; i < tensor.count(); ++i) {
    is_float(dtype) ? tensor.set_float(i, real(engine)) : tensor.set_int(i, integer(engine));
  }
  return tensor;
}

}  // namespace lissom
