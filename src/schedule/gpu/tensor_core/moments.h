// The sums of the elements and of the squares of each row of the run-time factor, for an epilogue
// that has a norm folded into it.
#pragma once

#include "schedule/gpu/tensor_core/worker.h"

namespace lissom::schedule::tensor_core {

// As find_contraction(), but the stores may use those sums. There they are variables.
std::optional<Contraction> find_contraction_with_moments(const kernel::Block& block);
// Each that they use, with its place in a pair of the two.
std::vector<std::pair<kernel::Expr, int>> moments_in(const Contraction& contraction);

// In a warpgroup each lane adds up its own terms, while the tensor cores multiply them. A warp
// alone has no such time to spare, so it multiplies each strip by itself and by ones.
class Moments {
 public:
  explicit Moments(const Worker& worker);

  void add(const Dim& strip, const kernel::Expr& terms) const;
  // The pair of row lane / 4 of the strip, over the warp's terms.
  kernel::Expr of_row(int strip) const;

 private:
  void multiply(const Dim& strip, const kernel::Expr& terms) const;
  kernel::Expr own_pair(int strip) const;

  const Worker& worker_;
  kernel::Buffer pairs_;
};

}  // namespace lissom::schedule::tensor_core
