// The CPU templates for few rows, which wait for memory rather than for arithmetic.
#pragma once

#include "kernel/intrinsics.h"
#include "schedule/task.h"

namespace lissom::schedule::cpu {

// Few rows times a constant matrix of floats or of codes.
std::optional<Scheduled> gemv(const Task& task);
// Attention for few queries, whose keys are shared out among the threads.
std::optional<Scheduled> split_attention(const Task& task);

// Into the first-level cache. The processor's own prefetching stops at the end of each page.
inline void fetch_line(Loops& loops, const kernel::Buffer& buffer, const Dim& offset) {
  loops.run(kernel::intrinsic("prefetch", {kernel::address(buffer, {offset})}, {1}));
}

}  // namespace lissom::schedule::cpu
