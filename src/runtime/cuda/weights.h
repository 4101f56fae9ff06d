// A program's constants in a GPU's memory.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/file.h"
#include "runtime/cuda/driver.h"

namespace lissom::runtime::cuda {

// Constants that another model has on the GPU already, from the very same bytes of the host, are
// not uploaded again.
class Weights {
 public:
  Weights() = default;
  // The context must be current.
  Weights(Handle context, std::span<const SharedBytes> constants,
          const std::function<Owned(int64_t bytes)>& allocate);

  std::span<const void* const> addresses() const { return addresses_; }

 private:
  std::vector<std::shared_ptr<const void>> copies_;
  std::vector<const void*> addresses_;
};

}  // namespace lissom::runtime::cuda
