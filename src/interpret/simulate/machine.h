// The state of a simulated cluster of blocks.
#pragma once

#include <bit>
#include <deque>
#include <functional>
#include <map>

#include "base/error.h"
#include "interpret/scalar.h"
#include "interpret/simulate/ordering.h"
#include "kernel/expr.h"

namespace lissom::interpret::simulator {

inline constexpr int kWarpSize = 32;

// A register: a scalar for each thread of a warp.
using Row = std::array<Scalar, kWarpSize>;
// A bit for each thread of a warp.
using Mask = uint32_t;

template <class Visit>
void for_each_thread(Mask threads, const Visit& visit) {
  for (; threads != 0; threads &= threads - 1) visit(std::countr_zero(threads));
}

// A parameter, or one block's Shared buffer.
struct Storage {
  kernel::Buffer buffer;
  std::byte* data = nullptr;
  int64_t count = 0;
  std::vector<History> history;  // By element, if it is shared.
};

struct Mbarrier : Barrier {
  Moment made;
  std::deque<Transfer> phases;  // What is delivered in each.
};

struct Cluster;

struct Block {
  Cluster* cluster = nullptr;
  std::vector<Storage> memories;  // The parameters, then the Shared buffers.
  std::vector<std::byte> shared;
  Barrier barrier;
  std::map<int64_t, Barrier> named_barriers;
  std::map<const std::byte*, Mbarrier> mbarriers;  // By address.
  std::vector<float> tensor_memory;  // Column after column, of those that were ever allocated.
  int tensor_columns = 0;            // That are allocated now.
  bool has_waited = false;           // For the previous kernel, in any warp.
};

// Some elements of a memory, as one thread accesses them.
struct Access {
  Storage& memory;
  int64_t offset;
  int64_t count;
  int alignment;  // In bytes.
};

struct Move {
  std::byte* to;
  const std::byte* from;
  int bytes;
};

struct Warp {
  Block* block = nullptr;
  int id = 0;  // In the cluster.
  int first_thread = 0;
  std::vector<Row> registers;
  size_t next = 0;  // Instruction.

  Mask threads = 0;
  Mask active = 0;
  std::vector<Mask> enclosing;  // What was active outside each open branch and loop.
  Mask early = 0;               // Threads that have yet to wait for the previous kernel.

  Clock clock;
  int barrier_phase = 0;  // In which it last arrived.
  int cluster_phase = -1;
  std::deque<Transfer> copy_groups;  // The last is still open.
  size_t finished_groups = 0;
  // What each unfinished group of a warpgroup's products reads. The last is still open.
  std::deque<std::vector<Access>> product_groups;
  std::map<int, std::deque<std::vector<Move>>> box_stores;  // By thread, those not waited for.

  template <class... Args>
  [[noreturn]] void fault(int thread, std::string_view pattern, const Args&... args) const {
    fail("thread {} {}", first_thread + thread, str(pattern, args...));
  }
  // Counts `count` arrivals, which pass on what this warp has done so far.
  void arrive(Barrier& barrier, int count = 1);
};

struct Cluster {
  std::vector<Block> blocks;
  std::vector<Warp> warps;
  Barrier barrier;
  bool met_bad_index = false;
};

// Gives false if the warp has to wait, and is then tried again.
using Instruction = std::function<bool(Warp&)>;

// Where the hardware puts a byte of a shared buffer, under a swizzle or with 0 for none.
inline int64_t swizzled(int64_t byte, int swizzle) {
  return swizzle == 0 ? byte : byte ^ (byte >> 3 & (swizzle - 16));
}

// These check an access, note it, and give its address.
const std::byte* read(Warp& warp, int thread, const Access& access);
std::byte* write(Warp& warp, int thread, const Access& access, const Transfer* transfer = nullptr);
// Only checks bounds and alignment.
std::byte* locate(const Warp& warp, int thread, const Access& access);

}  // namespace lissom::interpret::simulator
