// Memory for the values that outlive a stretch.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "runtime/device.h"

namespace lissom::runtime {

// Four sizes to each power of two, so that a value that grows slowly still finds blocks.
int64_t size_class(int64_t bytes);

// A block may be taken again while kernels that used it are still queued, since its next users
// come later on the same queue. The pool must outlive its blocks.
class BlockPool {
 public:
  explicit BlockPool(const Device& device) : device_(device) {}

  // Throws an Error if the blocks that are taken would pass the memory limit.
  std::shared_ptr<std::byte> take(int64_t bytes);
  int64_t taken_bytes() const { return taken_; }
  // Frees the blocks that were not taken since the last call.
  void trim();

 private:
  using Blocks = std::map<int64_t, std::vector<std::shared_ptr<void>>>;  // By their size.

  const Device& device_;
  Blocks used_;
  Blocks unused_;
  int64_t taken_ = 0;  // The bytes of the blocks that hold values now.
};

}  // namespace lissom::runtime
