// The weights that have been packed, so that other plans and candidates need not pack them again.
#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "base/tensor.h"

namespace lissom::schedule {

// Threads share it. It keeps a packed tensor only for as long as something else does.
class PackedWeights {
 public:
  // What `pack` makes of `source`: a dense tensor, which nobody may change. The `recipe` must tell
  // it from all else that is made of the same bytes.
  Tensor get(const Tensor& source, std::vector<int64_t> recipe,
             const std::function<Tensor()>& pack);

 private:
  struct Entry {
    Tensor source;  // Keeps other weights from getting its address.
    DType dtype = DType::F32;
    Tensor::Sizes shape;
    std::weak_ptr<std::byte> packed;
  };

  std::mutex mutex_;
  std::map<std::pair<const std::byte*, std::vector<int64_t>>, Entry> entries_;
};

}  // namespace lissom::schedule
