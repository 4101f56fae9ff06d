// A model with inputs, to be run over and over.
#pragma once

#include <span>
#include <variant>

#include "runtime/model.h"
#include "tools/reports.h"

namespace lissom::tools {

// Its inputs and outputs are in the device's memory, if they are all arrays and need not stay on
// the host. It borrows the inputs, of which there may be several sets that the runs take in turn.
class Workload {
 public:
  Workload(const runtime::Model& model, std::span<const NamedValues> sets,
           bool stays_on_host = false);
  Workload(const runtime::Model& model, const NamedValues& inputs)
      : Workload(model, {&inputs, 1}) {}

  size_t sets() const { return sets_.size(); }

  // Queues a run on the default stream.
  void run();
  // The mean seconds of that many runs, and of one wait for them all.
  double time(int64_t runs);

  runtime::Context context;
  bool is_one_of_many = false;  // Then a run is on the context's own stream, and is waited for.

 private:
  using Arrays = std::vector<runtime::Array>;
  using Objects = std::vector<runtime::NamedObject>;

  Arrays on_device(const NamedValues& inputs);
  runtime::Array allocate(std::string_view name, DType dtype, std::span<const int64_t> shape);

  std::vector<std::variant<Arrays, Objects>> sets_;
  size_t runs_ = 0;
  std::vector<std::shared_ptr<void>> storage_;
  std::vector<std::pair<std::shared_ptr<void>, int64_t>> outputs_;  // With their bytes.
};

}  // namespace lissom::tools
