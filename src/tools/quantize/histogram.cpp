#include "tools/quantize/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <span>

namespace lissom::tools::quantize {
namespace {

constexpr int kDroppedBits = 15;  // Which leaves 256 bins from one power of two to the next.
constexpr uint32_t kInfinity = 0x7f800000;
constexpr uint32_t kBins = kInfinity >> kDroppedBits;
constexpr int kLevels = 128;

float start_of(uint32_t bin) { return std::bit_cast<float>(bin << kDroppedBits); }

// The Kullback-Leibler divergence, times the number of elements, of what the codes can say from
// what there is. `kept` are the bins within the range, and `clipped` elements join the last of
// them. A level spreads its own elements over those of its bins that are in use.
double divergence(std::span<const double> kept, double clipped) {
  double sum = 0;
  for (int level = 0; level < kLevels; ++level) {
    const size_t first = level * kept.size() / kLevels;
    const auto bins = kept.subspan(first, (level + 1) * kept.size() / kLevels - first);
    const double own = std::accumulate(bins.begin(), bins.end(), 0.0);
    const auto count_of = [&](const double& bin) {
      return bin + (&bin == &kept.back() ? clipped : 0);
    };
    const auto used =
        std::ranges::count_if(bins, [&](const double& bin) { return count_of(bin) > 0; });
    // Clipping into an empty level is bad, but not infinitely so.
    const double spread = std::max(own, 1e-4) / static_cast<double>(used);
    for (const double& bin : bins) {
      if (const double count = count_of(bin); count > 0) sum += count * std::log(count / spread);
    }
  }
  return sum;
}

}  // namespace

bool Histogram::add(const Tensor& tensor) {
  counts_.resize(kBins);
  const Tensor dense = tensor.dense();
  const std::byte* elements = dense.data();
  int64_t* counts = counts_.data();
  auto peak = std::bit_cast<uint32_t>(peak_);
  bool is_finite = true;
  for (int64_t i = 0, count = dense.count(); i < count; ++i) {
    uint32_t bits = 0;
    std::memcpy(&bits, elements + i * sizeof bits, sizeof bits);
    bits &= INT32_MAX;
    if (bits >= kInfinity) {
      is_finite = false;
      continue;
    }
    ++counts[bits >> kDroppedBits];
    peak = std::max(peak, bits);
  }
  peak_ = std::bit_cast<float>(peak);
  return is_finite;
}

float Histogram::percentile(double percent) const {
  const auto total =
      static_cast<double>(std::accumulate(counts_.begin(), counts_.end(), int64_t{0}));
  int64_t below = 0;
  for (uint32_t bin = 0; bin < counts_.size(); ++bin) {
    below += counts_[bin];
    if (static_cast<double>(below) < total * percent / 100) continue;
    // A tensor that is nearly all zeros would lose all else.
    return bin == 0 ? peak_ : std::min(start_of(bin + 1), peak_);
  }
  return peak_;
}

// From 0 to the peak. Zeros are left out, since any range holds them exactly.
std::vector<double> Histogram::in_even_bins(int count) const {
  std::vector<double> bins(count);
  const double width = static_cast<double>(peak_) / count;
  for (uint32_t bin = 1; bin < counts_.size(); ++bin) {
    if (counts_[bin] == 0) continue;
    const double start = start_of(bin) / width;
    const double end = start_of(std::min(bin + 1, kBins - 1)) / width;
    for (double from = start; from < end;) {
      const double to = from >= count - 1 ? end : std::min(std::floor(from) + 1, end);
      const double share = (to - from) / (end - start);
      bins[std::min(static_cast<int>(from), count - 1)] +=
          share * static_cast<double>(counts_[bin]);
      from = to;
    }
  }
  return bins;
}

float Histogram::least_divergence() const {
  constexpr int kEvenBins = 16 * kLevels;
  constexpr int kStep = 8;
  if (peak_ == 0) return 0;
  const std::vector<double> bins = in_even_bins(kEvenBins);
  int best = kEvenBins;
  double least = std::numeric_limits<double>::infinity();
  for (int end = kEvenBins; end >= kLevels; end -= kStep) {
    const double clipped = std::accumulate(bins.begin() + end, bins.end(), 0.0);
    if (const double loss = divergence(std::span(bins).first(end), clipped); loss < least) {
      least = loss;
      best = end;
    }
  }
  return peak_ / kEvenBins * static_cast<float>(best);
}

}  // namespace lissom::tools::quantize
