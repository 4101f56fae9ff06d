#include "schedule/cpu/winograd_transforms.h"

#include <algorithm>
#include <cmath>

namespace lissom::schedule::cpu {
namespace {

using Row = std::vector<double>;

// The coefficients of the monic polynomial with these roots, lowest power first.
Row with_roots(const Row& roots, size_t length) {
  Row coefficients(length, 0);
  coefficients[0] = 1;
  for (const double root : roots) {
    for (size_t i = length; i-- > 0;) {
      coefficients[i] = (i > 0 ? coefficients[i - 1] : 0) - root * coefficients[i];
    }
  }
  return coefficients;
}

}  // namespace

// Evaluates polynomials at some points and at infinity. Points near 1 and near each other's
// inverses lose the fewest digits, and short binary fractions keep `input` and `output` exact.
WinogradTransforms::WinogradTransforms(int outputs) : output(outputs) {
  const Row finite = outputs == 2 ? Row{0, 1, -1} : Row{0, 0.625, -0.625, 1.5, -1.5};
  const size_t count = finite.size() + 1;
  for (const double point : finite) {
    Row others = finite;
    std::erase(others, point);
    double scale = 1;
    for (const double other : others) scale /= point - other;
    input.push_back(with_roots(others, count));
    filter.push_back({scale, scale * point, scale * point * point});
    for (int i = 0; i < outputs; ++i) output[i].push_back(std::pow(point, i));
  }
  input.push_back(with_roots(finite, count));
  filter.push_back({0, 0, 1});
  for (int i = 0; i < outputs; ++i) output[i].push_back(i == outputs - 1 ? 1 : 0);
}

Tensor WinogradTransforms::transform_filters(const Tensor& windows, int64_t count,
                                             int64_t plane) const {
  constexpr int64_t kTaps = int64_t{kWinogradWindow} * kWinogradWindow;
  const int64_t products = int64_t{points()} * points();
  Tensor result(DType::F32, {count * products * plane});
  const auto* from = reinterpret_cast<const float*>(windows.data());
  auto* to = reinterpret_cast<float*>(result.mutable_data());
  Row sums(plane);
  for (int64_t item = 0; item < count * products; ++item) {
    const Row& down = filter[item % products / points()];
    const Row& across = filter[item % points()];
    std::ranges::fill(sums, 0);
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      const double factor = down[tap / kWinogradWindow] * across[tap % kWinogradWindow];
      const float* weights = from + (item / products * kTaps + tap) * plane;
      if (factor == 0) continue;
      for (int64_t i = 0; i < plane; ++i) sums[i] += factor * weights[i];
    }
    std::ranges::copy(sums, to + item * plane);
  }
  return result;
}

}  // namespace lissom::schedule::cpu
