#include "tools/quantize/trials.h"

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "tools/quantize/deviation.h"
#include "tools/quantize/histogram.h"
#include "tools/tools.h"

namespace lissom::tools::quantize {
namespace {

// Beyond these, the original's outputs are computed anew each time.
constexpr int64_t kMostRememberedBytes = int64_t{1} << 30;

int64_t bytes_of(const std::vector<runtime::Object>& values) {
  int64_t bytes = 0;
  for (const runtime::Object& value : values) bytes += value.tensor.bytes() + bytes_of(value.items);
  return bytes;
}

float range_of(const Histogram& histogram, const Settings& settings) {
  if (settings.method == Method::MinMax) return histogram.peak();
  if (settings.method == Method::Entropy) return histogram.least_divergence();
  return histogram.percentile(settings.percentile);
}

}  // namespace

Trials::Trials(runtime::Model original, const std::vector<SampleSource>& samples,
               int64_t batch_size, const Progress& progress)
    : original_(std::move(original)),
      progress_(progress),
      batches_(samples, original_.program().inputs, batch_size, progress) {}

Trials::Results Trials::run(const runtime::Model& model, size_t batch) {
  const NamedValues inputs = batches_.read(batch);
  return with_context(batches_.name(batch), [&] { return tools::run(model, inputs); });
}

Trials::Results Trials::expected(size_t batch) {
  if (const auto found = remembered_.find(batch); found != remembered_.end()) return found->second;
  Results results = run(original_, batch);
  if (const int64_t bytes = bytes_of(results); remembered_bytes_ + bytes <= kMostRememberedBytes) {
    remembered_bytes_ += bytes;
    remembered_[batch] = results;
  }
  return results;
}

Scales Trials::calibrate(const runtime::Model& watched, size_t needed, const Settings& settings) {
  const std::vector<runtime::Port>& tensors = watched.program().outputs;
  std::vector<Histogram> histograms(tensors.size());
  for (size_t batch = 0; batch < batches_.size(); ++batch) {
    const Results values = run(watched, batch);
    std::vector<char> is_finite(values.size());
    parallel_for(values.size(),
                 [&](size_t i) { is_finite[i] = histograms[i].add(values[i].tensor) ? 1 : 0; });
    if (const size_t bad = std::ranges::find(is_finite, 0) - is_finite.begin(); bad < needed) {
      fail("{}: \"{}\" has a NaN or an infinity, so it has no range", batches_.name(batch),
           tensors[bad].name);
    }
    progress_("calibrating", static_cast<int64_t>(batch) + 1, std::ssize(batches_));
  }
  std::vector<float> ranges(tensors.size());
  parallel_for(ranges.size(), [&](size_t i) { ranges[i] = range_of(histograms[i], settings); });
  Scales scales;
  for (size_t i = 0; i < ranges.size(); ++i) scales[tensors[i].name] = ranges[i] / INT8_MAX;
  return scales;
}

std::vector<QuantizeReport::Output> Trials::compare(const runtime::Model& variant,
                                                    std::span<const size_t> batches,
                                                    std::string_view stage) {
  const std::vector<runtime::Port>& ports = variant.program().outputs;
  std::vector<Deviation> deviations(ports.size());
  int64_t done = 0;
  for (const size_t batch : batches) {
    const Results actual = run(variant, batch);
    const Results wanted = expected(batch);
    for (size_t i = 0; i < ports.size(); ++i) deviations[i].add(actual[i], wanted[i]);
    if (!stage.empty()) progress_(stage, ++done, std::ssize(batches));
  }
  std::vector<QuantizeReport::Output> outputs(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    outputs[i] = {ports[i].name, deviations[i].error(), deviations[i].agreement()};
  }
  return outputs;
}

}  // namespace lissom::tools::quantize
