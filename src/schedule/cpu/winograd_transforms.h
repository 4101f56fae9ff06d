// The matrices of Winograd's method for a window of three: y = output ((filter g) * (input d)).
#pragma once

#include <vector>

#include "base/tensor.h"

namespace lissom::schedule::cpu {

inline constexpr int kWinogradWindow = 3;

struct WinogradTransforms {
  using Matrix = std::vector<std::vector<double>>;

  // For 2 or 4 outputs at a time.
  explicit WinogradTransforms(int outputs);

  int points() const { return static_cast<int>(input.size()); }

  // Applies `filter` along both axes of windows: f32[count, 3, 3, plane], as a flat array, becomes
  // f32[count, points, points, plane].
  Tensor transform_filters(const Tensor& windows, int64_t count, int64_t plane) const;

  Matrix input;
  Matrix filter;
  Matrix output;
};

}  // namespace lissom::schedule::cpu
