// Memory for outputs, which their owners may free long after their stream is gone.
#pragma once

#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "runtime/cuda/driver.h"

namespace lissom::runtime::cuda {

// A block that is given back serves only the stream that it was taken for, where its next user
// comes after its last. So giving it back needs no word to the driver, nor a stream that still
// exists, as the driver's own pools do. Threads may share the pool, and its blocks keep it alive.
class StreamPool : public std::enable_shared_from_this<StreamPool> {
 public:
  explicit StreamPool(Handle context) : context_(context) {}

  // The context must be current.
  std::shared_ptr<void> take(int64_t bytes, Handle stream);

 private:
  using Key = std::pair<uint64_t, int64_t>;  // A stream's id, and a size.
  using Blocks = std::map<Key, std::vector<Owned>>;

  Owned find(Key key);
  void give_back(Key key, Owned block);

  Handle context_;
  std::mutex mutex_;
  Blocks idle_;
  int64_t idle_bytes_ = 0;
};

}  // namespace lissom::runtime::cuda
