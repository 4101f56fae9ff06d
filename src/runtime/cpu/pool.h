// The threads that all CPU models in a process share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime/cpu/image.h"

namespace lissom::runtime::cpu {

inline constexpr int kMostThreads = 512;

struct Job {
  Entry entry = nullptr;
  const int64_t* arguments = nullptr;
  int32_t tasks = 0;  // At least one.
  int threads = 1;    // At most.
};

// Jobs that each start when the one before has ended.
struct Chain {
  std::span<const Job> jobs;
  std::byte* scratch = nullptr;     // The caller's, and then each other thread's.
  int64_t scratch_bytes = 0;        // Of one thread.
  const int32_t* status = nullptr;  // If it is given, no job starts once it is not zero.
};

// Runs each task once, on the caller's thread and the pool's, and returns when all are done. Each
// thread starts on the same part of a job every time, so that it finds its data in its cache, and
// then helps those that are late. A caller that finds the pool busy runs alone.
void run(const Chain& chain);

// While one lives, its thread computes as the pool's do: it rounds to the nearest, traps nothing,
// and takes denormals, which are many times slower than other numbers, for zero.
class KernelArithmetic {
 public:
  KernelArithmetic();
  KernelArithmetic(const KernelArithmetic&) = delete;
  KernelArithmetic& operator=(const KernelArithmetic&) = delete;
  ~KernelArithmetic();

 private:
  unsigned saved_;
};

}  // namespace lissom::runtime::cpu
