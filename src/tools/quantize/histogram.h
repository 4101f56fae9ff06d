// The magnitudes that a tensor takes, and the range to give its codes.
#pragma once

#include <vector>

#include "base/tensor.h"

namespace lissom::tools::quantize {

// Its bins are the leading bits of a float. They need no range beforehand, so one pass is enough,
// and neither the order of the samples nor how they are batched changes anything.
class Histogram {
 public:
  // Of f32s. Tells whether all were finite; the others are not counted.
  bool add(const Tensor& tensor);

  // Each is 0 if all elements were.
  float peak() const { return peak_; }
  // What that many in a hundred do not exceed, rounded up by at most 0.4%.
  float percentile(double percent) const;
  // The range at which clipping and rounding to 128 levels lose the least information.
  float least_divergence() const;

 private:
  std::vector<double> in_even_bins(int count) const;

  std::vector<int64_t> counts_;
  float peak_ = 0;
};

}  // namespace lissom::tools::quantize
