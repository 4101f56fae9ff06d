// Runs variants of a model on the samples.
#pragma once

#include "runtime/model.h"
#include "tools/quantize/batches.h"
#include "tools/quantize/settings.h"
#include "tools/quantize/table.h"

namespace lissom::tools::quantize {

class Trials {
 public:
  Trials(runtime::Model original, const std::vector<SampleSource>& samples, int64_t batch_size,
         const Progress& progress);

  const Batches& batches() const { return batches_; }

  // The scales of all the outputs of a model. The first `needed` of them must be finite.
  Scales calibrate(const runtime::Model& watched, size_t needed, const Settings& settings);

  // Holds a variant against the original on those batches. A `stage` shows the progress.
  std::vector<QuantizeReport::Output> compare(const runtime::Model& variant,
                                              std::span<const size_t> batches,
                                              std::string_view stage = {});

 private:
  using Results = std::vector<runtime::Object>;

  Results run(const runtime::Model& model, size_t batch);
  Results expected(size_t batch);

  runtime::Model original_;
  const Progress& progress_;
  Batches batches_;
  std::map<size_t, Results> remembered_;
  int64_t remembered_bytes_ = 0;
};

}  // namespace lissom::tools::quantize
