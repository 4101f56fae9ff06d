// A model that is ready to be run many times on the same inputs.
#pragma once

#include "runtime/model.h"
#include "tools/reports.h"

namespace lissom::tools {

// Its inputs and outputs are in its device's memory, if they are all arrays. It borrows the inputs.
class Workload {
 public:
  Workload(const runtime::Model& model, const NamedValues& inputs);

  // Queues a run on the default stream. Outputs keep their storage while it is large enough.
  void run();
  // The mean time of that many runs, and of one wait for them all.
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
