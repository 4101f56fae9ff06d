// A fused node: a compiled model that ONNX Runtime calls.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "contexts.h"
#include "guard.h"

namespace lissom::ort {

// What ONNX Runtime calls a model's inputs and outputs, in the model's order.
struct PortNames {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

// Threads may run it at once.
class Region : public Callbacks<OrtNodeComputeInfo> {
 public:
  // Its tensors are on the `gpu`, or on the host if that is null.
  Region(Model model, const PortNames& names, Ort::ConstNode fused, Gpu* gpu);

  const Model& model() const { return contexts_->model; }
  // Puts the model on its device, so that a first run finds it there.
  void load() const { contexts_->take(); }

 private:
  void make_state(OrtNodeComputeContext* /*context*/, void** state) { *state = this; }
  void release_state(void* /*state*/) const {}
  void compute(void* state, OrtKernelContext* context) const;

  void run_in_place(const Ort::KernelContext& call) const;
  void run_on_copies(const Ort::KernelContext& call) const;
  lissom_run_args arguments(const std::vector<const lissom_value*>& inputs) const;

  std::shared_ptr<Contexts> contexts_;
  Gpu* gpu_;
  std::vector<const char*> input_names_;        // The model's own.
  std::vector<size_t> inputs_;                  // Their positions in the fused node.
  std::vector<std::optional<size_t>> outputs_;  // Nothing for one that nobody uses.
  bool runs_in_place_ = true;
};

}  // namespace lissom::ort
