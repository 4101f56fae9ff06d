#include "schedule/cpu/transpose.h"

namespace lissom::schedule::cpu {

// Each round swaps one bit of the lane's number with that bit of the vector's.
std::vector<kernel::Expr> transposed(kernel::Builder& build, std::vector<kernel::Expr> vectors) {
  const auto lanes = static_cast<int>(vectors.size());
  for (kernel::Expr& vector : vectors) vector = build.let("row", vector);
  for (int bit = lanes / 2; bit > 0; bit /= 2) {
    std::vector<int> low(lanes);
    std::vector<int> high(lanes);
    for (int lane = 0; lane < lanes; ++lane) {
      low[lane] = (lane & bit) == 0 ? lane : lanes + lane - bit;
      high[lane] = low[lane] + bit;
    }
    for (int i = 0; i < lanes; ++i) {
      if ((i & bit) != 0) continue;
      const std::vector<kernel::Expr> pair = {vectors[i], vectors[i + bit]};
      vectors[i] = build.let("low", kernel::shuffle(pair, low));
      vectors[i + bit] = build.let("high", kernel::shuffle(pair, high));
    }
  }
  return vectors;
}

}  // namespace lissom::schedule::cpu
