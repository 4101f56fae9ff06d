// A model with inputs, to be run over and over.
#pragma once

#include <optional>

#include "runtime/model.h"
#include "tools/reports.h"

namespace lissom::tools {

// Its inputs and outputs are in the device's memory, if they are all arrays. It borrows `inputs`.
class Workload {
 public:
  Workload(const runtime::Model& model, const NamedValues& inputs);

  // Queues a run on the default stream.
  void run();
  // The mean seconds of that many runs, and of one wait for them all.
  double time(int64_t runs);

  runtime::Context context;

 private:
  runtime::Array allocate(std::string_view name, DType dtype, std::span<const int64_t> shape);

  std::vector<runtime::Array> inputs_;
  std::vector<std::shared_ptr<void>> storage_;
  std::vector<std::pair<std::shared_ptr<void>, int64_t>> outputs_;  // With their bytes.
  std::optional<std::vector<runtime::NamedObject>> objects_;
};

}  // namespace lissom::tools
