// A small program whose kernels are host functions, so that it needs no compiler on either device.
#pragma once

#include <gmock/gmock.h>

#include <vector>

#include "base/error.h"
#include "runtime/model.h"

namespace lissom::runtime {

// For x: f32[n, 4] and picks: i64[m], with n at most 1000 and m at most 3000:
//   shifted: f32[n, 4] = 2 * x + [10, 20, 30, 40]
//   picked:  f32[m, 4] = shifted[picks]
// It has four launches, whose origins are "copy", "double", "shift" and "pick", and two buffers.
Program example(DeviceKind device);

Launch& launch_from(Program& program, std::string_view origin);

// Host arrays for the example. Its x holds seed, seed + 1, ...
struct Case {
  Case(int64_t rows, std::vector<int64_t> chosen, float seed = 0);
  Case(const Case&) = delete;

  std::vector<Tensor> tensors() const { return {x, picks}; }
  // What the outputs must be.
  std::vector<Tensor> expected() const;

  Tensor x;
  Tensor picks;
  std::vector<Array> inputs;
};

Array array_of(std::string_view name, Tensor& tensor);

template <class Work>
std::string error_of(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace lissom::runtime
