#include "runtime/cuda/stream_pool.h"

#include "runtime/block_pool.h"

namespace lissom::runtime::cuda {
namespace {

constexpr int64_t kMostIdleBytes = int64_t{1} << 30;

}  // namespace

std::shared_ptr<void> StreamPool::take(int64_t bytes, Handle stream) {
  const Key key = {id_of(stream), size_class(bytes)};
  Owned block = find(key);
  if (!block) block = make(context_, driver().allocate, driver().free, key.second);
  void* start = block.get();
  return {start, [pool = shared_from_this(), key, block = std::move(block)](void*) mutable {
            pool->give_back(key, std::move(block));
          }};
}

Owned StreamPool::find(Key key) {
  const std::scoped_lock lock(mutex_);
  const auto found = idle_.find(key);
  if (found == idle_.end() || found->second.empty()) return nullptr;
  Owned block = std::move(found->second.back());
  found->second.pop_back();
  idle_bytes_ -= key.second;
  return block;
}

// Freeing waits for the work on the GPU, so it is safe, and slow enough to do seldom and unlocked.
void StreamPool::give_back(Key key, Owned block) {
  Blocks freed;
  const std::scoped_lock lock(mutex_);
  if (idle_bytes_ > kMostIdleBytes) {
    freed.swap(idle_);
    idle_bytes_ = 0;
  }
  idle_[key].push_back(std::move(block));
  idle_bytes_ += key.second;
}

}  // namespace lissom::runtime::cuda
