// The samples, in the batches that are run.
#pragma once

#include "runtime/program.h"
#include "tools/quantize/report.h"

namespace lissom::tools::quantize {

// With a `batch_size`, or for inputs that all have one fixed first size, sources are cut along
// their first axis. A last batch is short, or, if the size is fixed, filled up with its own rows.
class Batches {
 public:
  // Reads each source once, so that a bad one is met before any long work.
  Batches(const std::vector<SampleSource>& sources, std::vector<runtime::Port> inputs,
          int64_t batch_size, const Progress& progress);

  size_t size() const { return parts_.size(); }
  int64_t samples() const;
  const std::string& name(size_t batch) const { return sources_[parts_[batch].source].name; }
  NamedValues read(size_t batch);

  // Evenly spaced batches that hold about that many samples, or all.
  std::vector<size_t> spread(int64_t samples) const;

 private:
  struct Part {
    size_t source = 0;
    int64_t first = 0;
    int64_t rows = 0;
    bool is_cut = false;
  };

  const NamedValues& open(size_t source);
  void add_parts(size_t source, int64_t batch_size);

  const std::vector<SampleSource>& sources_;
  std::vector<runtime::Port> inputs_;
  int64_t fixed_size_;  // 0 if it is not fixed.
  std::vector<Part> parts_;
  std::optional<size_t> open_source_;
  NamedValues open_values_;
};

}  // namespace lissom::tools::quantize
