#include "runtime/cpu/peaks.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <vector>

#include "runtime/cpu/level.h"
#include "runtime/cpu/pool.h"

namespace lissom::runtime::cpu {
namespace {

constexpr int kChains = 12;  // Enough to hide the latency of two FMA units.
constexpr int kRounds = 1 << 14;
constexpr int64_t kPiece = 48 << 10;  // Of memory, for one task.

using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));

// A task multiplies and adds if the argument is 0, and else reads a piece at that address.
template <class Vector>
[[gnu::always_inline]] inline void exercise(const int64_t* arguments, int64_t first, int64_t last) {
  const auto* memory = std::bit_cast<const std::byte*>(*arguments);
  std::array<Vector, kChains> sums{};
  // The compiler must know neither the factor, nor that the result is of no use.
  volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
#pragma GCC unroll kChains
  for (Vector& sum : sums) sum += opaque;
  if (memory == nullptr) {
    for (int64_t round = first * kRounds; round < last * kRounds; ++round) {
#pragma GCC unroll kChains
      for (Vector& sum : sums) sum = sum * factor + factor;
    }
  } else {
    for (const std::byte* next = memory + first * kPiece; next < memory + last * kPiece;) {
#pragma GCC unroll kChains
      for (Vector& sum : sums) {
        sum += *reinterpret_cast<const Vector*>(next);
        next += sizeof sum;
      }
    }
  }
#pragma GCC unroll kChains
  for (const Vector& sum : sums) {
    for (size_t lane = 0; lane < sizeof sum / sizeof(float); ++lane) opaque = sum[lane];
  }
}

void with_sse(const int64_t* arguments, int64_t first, int64_t last, void* /*scratch*/,
              int64_t /*previous*/) {
  exercise<Floats4>(arguments, first, last);
}

[[gnu::target("avx2,fma")]] void with_avx2(const int64_t* arguments, int64_t first, int64_t last,
                                           void* /*scratch*/, int64_t /*previous*/) {
  exercise<Floats8>(arguments, first, last);
}

[[gnu::target("avx512f")]] void with_avx512(const int64_t* arguments, int64_t first, int64_t last,
                                            void* /*scratch*/, int64_t /*previous*/) {
  exercise<Floats16>(arguments, first, last);
}

// At its best, since whatever else the machine does can only slow it.
double tasks_per_second(const Job& job) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kDuration{150};
  Clock::duration best = Clock::duration::max();
  for (const Clock::time_point end = Clock::now() + kDuration; Clock::now() < end;) {
    const Clock::time_point start = Clock::now();
    run({.jobs = {&job, 1}});
    best = std::min(best, Clock::now() - start);
  }
  return job.tasks / std::chrono::duration<double>(best).count();
}

}  // namespace

Peaks measure_peaks(int threads, int64_t working_bytes) {
  const int level = find_level().number;
  const Entry entry = level >= 4 ? with_avx512 : level == 3 ? with_avx2 : with_sse;
  const int lanes = level >= 4 ? 16 : level == 3 ? 8 : 4;
  const int64_t no_memory = 0;
  const double f32 = 2.0 * lanes * kChains * kRounds *
                     tasks_per_second({entry, &no_memory, 32 * threads, threads});

  struct alignas(64) Piece {
    std::array<float, kPiece / sizeof(float)> numbers;
  };
  constexpr int64_t kBeyondAnyCache = int64_t{1} << 30;
  const std::vector<Piece> pieces(std::min(working_bytes, kBeyondAnyCache) / kPiece + threads);
  const auto memory = std::bit_cast<int64_t>(pieces.data());
  const Job reading = {entry, &memory, static_cast<int32_t>(pieces.size()), threads};

  // The other types go by how many products their instructions hold: AMX, VNNI, or pairs of words.
  return {.is_measured = true,
          .bytes = kPiece * tasks_per_second(reading),
          .f64 = f32 / 2,
          .f32 = f32,
          .tf32 = f32,
          .half = level >= 6 ? 16 * f32 : f32,
          .int8 = f32 * (level >= 6   ? 32
                         : level == 5 ? 4
                                      : 2)};
}

}  // namespace lissom::runtime::cpu
