#include "schedule/packed_weights.h"

namespace lissom::schedule {

Tensor PackedWeights::get(const Tensor& source, std::vector<int64_t> recipe,
                          const std::function<Tensor()>& pack) {
  recipe.push_back(static_cast<int64_t>(source.dtype()));
  std::unique_lock lock(mutex_);
  Entry& entry = entries_[{source.data(), std::move(recipe)}];
  if (const auto packed = entry.packed.lock()) return {entry.dtype, entry.shape, packed};

  lock.unlock();
  Tensor packed = pack();
  lock.lock();
  entry = {source, packed.dtype(), packed.shape(), packed.storage()};
  return packed;
}

}  // namespace lissom::schedule
