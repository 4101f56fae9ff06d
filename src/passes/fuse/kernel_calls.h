// Hand-written kernels that fusion leaves as they are.
#pragma once

#include "graph/builder.h"
#include "passes/fuse/block_writer.h"

namespace lissom::passes::fusion {

// Where an operand of rank 0 follows from sizes and constants alone, has the kernel compute it, so
// that it takes no launch and no memory.
graph::Function inline_scalars(const graph::Function& function);

// Turns the kernel calls of one function into allocs and calls.
class KernelCaller {
 public:
  KernelCaller(const graph::Function& function, graph::Builder& build, const Memory& memory,
               graph::Kernels& kernels)
      : function_(function), build_(build), memory_(memory), kernels_(kernels) {}

  // Gives the storage of the results. `operands` are the storage of the node's, and `copy` puts
  // one of the node's into new storage.
  std::vector<Value> call(const Node& node, const std::vector<Value>& operands,
                          const std::function<Value(Value)>& copy);

 private:
  bool is_needed_after(Value value, const Node& call);
  const std::string& name_of(const kernel::Kernel& kernel);

  const graph::Function& function_;
  graph::Builder& build_;
  const Memory& memory_;
  graph::Kernels& kernels_;
  std::vector<std::vector<const Node*>> users_;  // Found when first needed.
  std::unordered_map<const kernel::Kernel*, std::string> names_;
};

}  // namespace lissom::passes::fusion
