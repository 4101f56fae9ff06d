#include "runtime/block_pool.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "runtime/alignment.h"
#include "runtime/memory_limit.h"

namespace lissom::runtime {

int64_t size_class(int64_t bytes) {
  const auto least = static_cast<uint64_t>(std::max<int64_t>(bytes, kPlacementAlignment));
  const uint64_t step = std::bit_floor(least) / 4;
  return static_cast<int64_t>((least + step - 1) / step * step);
}

std::shared_ptr<std::byte> BlockPool::take(int64_t bytes) {
  require_memory(bytes, device_.options, device_.info);
  const int64_t size = size_class(bytes);
  require_memory(taken_ + size, device_.options, device_.info);
  auto& free = used_[size].empty() ? unused_[size] : used_[size];
  if (free.empty()) free.push_back(device_.allocate(size, {}));
  std::shared_ptr<void> block = std::move(free.back());
  free.pop_back();
  taken_ += size;
  auto* start = static_cast<std::byte*>(block.get());
  return {start, [this, size, block = std::move(block)](std::byte*) mutable {
            taken_ -= size;
            used_[size].push_back(std::move(block));
          }};
}

void BlockPool::trim() { unused_ = std::exchange(used_, {}); }

}  // namespace lissom::runtime
