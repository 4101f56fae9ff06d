// Which accesses to shared memory are ordered, by vector clocks over the warps of a cluster.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

namespace lissom::interpret::simulator {

// A stretch of one warp's run between two of its arrivals. Time 0 lies before everything.
struct Moment {
  int warp = 0;
  int time = 0;
};

// For each warp, its latest moment that is known to be over.
class Clock {
 public:
  Clock() = default;
  explicit Clock(int warps) : times_(warps) {}

  Moment moment(int warp) const { return {warp, times_[warp]}; }
  bool covers(Moment moment) const { return times_[moment.warp] >= moment.time; }
  void advance(int warp) { ++times_[warp]; }
  void merge(const Clock& other) {
    times_.resize(std::max(times_.size(), other.times_.size()));
    for (size_t i = 0; i < other.times_.size(); ++i)
      times_[i] = std::max(times_[i], other.times_[i]);
  }

 private:
  std::vector<int> times_;
};

// Asynchronous writes that end together. They are over for whoever comes after a wait for them.
struct Transfer {
  std::vector<Moment> waits;
  bool has_bytes = false;

  bool is_over_for(const Clock& clock) const {
    return std::ranges::any_of(waits, [&](Moment wait) { return clock.covers(wait); });
  }
};

// The latest accesses to one element.
struct History {
  Moment write;
  const Transfer* transfer = nullptr;  // If that write is asynchronous.
  std::array<Moment, 2> reads;         // Of two different warps.
};

// A barrier, a cluster's barrier or an mbarrier.
struct Barrier {
  int expected = 0;  // Arrivals in each phase.
  int arrived = 0;
  int phase = 0;
  int64_t bytes_due = 0;
  Clock gathering;
  Clock released;

  void end_phase_if_complete() {
    if (arrived < expected || bytes_due != 0) return;
    arrived = 0;
    ++phase;
    released = gathering;
  }
};

}  // namespace lissom::interpret::simulator
