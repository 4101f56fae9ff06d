#include "backlog.h"

#include <algorithm>

namespace lissom::ort {

Backlog::Time Backlog::now() const {
  const std::scoped_lock lock(mutex_);
  return now_;
}

void Backlog::note_queued(void* stream) {
  const std::scoped_lock lock(mutex_);
  ++now_;
  pending_.try_emplace(stream, Pending{now_}).first->second.last = now_;
}

void Backlog::note_done(void* stream, Time up_to) {
  const std::scoped_lock lock(mutex_);
  const auto found = pending_.find(stream);
  if (found == pending_.end()) return;
  if (found->second.last <= up_to) {
    pending_.erase(found);
  } else {
    found->second.first = std::max(found->second.first, up_to + 1);
  }
}

bool Backlog::is_busy(void* stream) const {
  const std::scoped_lock lock(mutex_);
  return pending_.contains(stream);
}

bool Backlog::comes_after(Time time, void* stream) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::all_of(pending_, [&](const auto& entry) {
    return entry.first == stream || entry.second.first > time;
  });
}

}  // namespace lissom::ort
