// How far an output is from the float model's, over many batches.
#pragma once

#include <optional>

#include "runtime/object.h"

namespace lissom::tools::quantize {

class Deviation {
 public:
  void add(const runtime::Object& actual, const runtime::Object& expected);

  // Of floats, the relative L2 error; of other elements, the share that differ. A value of another
  // shape is all wrong, and a new NaN or infinity infinitely so.
  double error() const;
  // Of float matrices: the share of rows whose largest element is in the same place.
  std::optional<double> agreement() const;

 private:
  void add_floats(const Tensor& actual, const Tensor& expected);
  void add_others(const runtime::Object& actual, const runtime::Object& expected);

  bool has_floats_ = false;
  double wrong_ = 0;  // Sums of squares, or counts.
  double all_ = 0;
  int64_t rows_ = 0;
  int64_t agreeing_rows_ = 0;
};

}  // namespace lissom::tools::quantize
