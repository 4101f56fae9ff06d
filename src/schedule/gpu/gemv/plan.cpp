// How a GEMV is cut up among blocks.
#include <algorithm>
#include <bit>

#include "schedule/gpu/gemv/worker.h"

namespace lissom::schedule::streaming {
namespace {

// Three such blocks fit a multiprocessor, so some load while another multiplies.
constexpr int kMostBytesAtOnce = 74 << 10;
// Two such fit. Every GPU allows a block as much.
constexpr int kMostBytes = 99 << 10;
constexpr int kMostRowBytes = 34 << 10;
constexpr int kStepBytes = 16 << 10;
constexpr int kMostSlots = 5;
constexpr int kMostBands = 8;
constexpr int kManyChunks = 64;
constexpr int64_t kLeastPercentBusy = 70;  // Of the multiprocessors.

int row_bytes(const Plan& plan) { return plan.rows * plan.pitch() * size_of(plan.dtype); }

int other_bytes(const Plan& plan) {
  constexpr int kSpare = 1024;  // For statistics and alignment.
  return row_bytes(plan) + plan.warps * plan.rows * plan.all_bands() * kBand * 4 + kSpare;
}

// A plan with no slots does not fit.
Plan with_bands(Plan plan, int bands, int band_bytes) {
  plan.bands = bands;
  plan.step_chunks = plan.chunks;
  plan.slots = 1;
  plan.holds_rows = true;
  const int chunk_bytes = plan.all_bands() * band_bytes;
  if (int64_t{plan.chunks} * chunk_bytes + other_bytes(plan) <= kMostBytesAtOnce) return plan;
  plan.holds_rows = row_bytes(plan) <= kMostRowBytes;
  const int staged_bytes = plan.holds_rows ? 0 : plan.rows * kChunk * size_of(plan.dtype);
  plan.step_chunks =
      plan.warps * std::max(kStepBytes / (plan.warps * std::max(chunk_bytes, staged_bytes)), 1);
  plan.slots = std::min((kMostBytes - other_bytes(plan)) / (plan.step_chunks * chunk_bytes),
                        std::min(kMostSlots, plan.steps() + 1));
  if (plan.slots < 2) plan.slots = 0;
  return plan;
}

// A chunk must have one scale, and a code must fit the mantissa. One row of floats is quicker
// without.
bool should_multiply_codes(const Codes& codes, DType dtype, int64_t rows) {
  if (codes.block < kChunk) return false;
  return dtype == DType::F32 ? rows > 1 : dtype == DType::F16 || codes.bits == 4;
}

}  // namespace

Plan choose_plan(const Task& task, const Gemv& gemv) {
  const DType dtype = gemv.a.type().dtype;
  const int64_t rows = std::max<int64_t>(task.estimate(gemv.m.size()), 1);
  const bool multiplies_codes = gemv.codes && should_multiply_codes(*gemv.codes, dtype, rows);
  const int most_rows = is_half(dtype) || multiplies_codes ? kMostRows : kMostRows / 2;
  const Plan first = {
      .dtype = dtype,
      .rows = static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(rows, most_rows))),
      .dots = static_cast<int>(gemv.dots.size()),
      .chunks = static_cast<int>(ceil_div(gemv.depth(), kChunk).value()),
      .multiplies_codes = multiplies_codes};
  const int band_bytes = Matrix::bytes(gemv);
  const int64_t bands = ceil_div(gemv.n.size(), Gemv::kPanel).value() * kBandsInPanel;
  const int64_t groups = ceil_div(rows, first.rows).value();

  Plan plan = with_bands(first, 1, band_bytes);
  // Wider blocks read the rows less often, but there must be enough to keep the device busy.
  for (int count = 2; count * first.dots <= kMostBands && bands % count == 0; count *= 2) {
    const Plan wider = with_bands(first, count, band_bytes);
    const bool are_enough =
        100 * groups * bands / count >= kLeastPercentBusy * task.target.multiprocessors;
    const bool reads_many_rows =
        4 * plan.rows * kChunk * size_of(dtype) > plan.all_bands() * band_bytes;
    // A strip of codes has two bands.
    const bool is_too_narrow = count == 2 && gemv.codes;
    const bool gains = wider.slots == 1 || reads_many_rows || is_too_narrow;
    if (wider.slots == 0 || !are_enough || !gains) break;
    plan = wider;
  }
  // Unpacking takes long enough that a block with a multiprocessor to itself needs more warps.
  const bool is_alone = groups * bands / plan.bands <= task.target.multiprocessors;
  if (!multiplies_codes || !is_half(dtype) || !is_alone || plan.chunks < kManyChunks) return plan;
  Plan larger = plan;
  larger.warps *= 2;
  larger = with_bands(larger, plan.bands, band_bytes);
  return larger.slots > 0 ? larger : plan;
}

}  // namespace lissom::schedule::streaming
