#include "schedule/settled.h"

#include <algorithm>

#include "dim/analysis.h"
#include "graph/builder.h"
#include "graph/ops/storage.h"

namespace lissom::schedule {
namespace {

using graph::Call;
using graph::Node;
using graph::Value;
using graph::View;

// The operands through which the storage may be written.
std::vector<Value> writes_to(Value storage, const graph::Module& module) {
  std::vector<Value> writes;
  graph::for_each_node(module.main, [&](const Node& node) {
    const auto* call = node.op.as<Call>();
    for (size_t i = 0; i < node.operands.size() && node.op.as<View>() == nullptr; ++i) {
      if (graph::storage_of(node.operands[i]) != storage) continue;
      if (call == nullptr || !module.kernels.at(call->kernel).parameters[i]->is_read_only()) {
        writes.push_back(node.operands[i]);
      }
    }
  });
  return writes;
}

// The axis along which a write starts after that many rows.
std::optional<size_t> axis_of_append(Value write, const View& read, const Dim& rows) {
  const auto* view = write.made_by<View>();
  if (view == nullptr || view->strides != read.strides) return std::nullopt;
  for (size_t axis = 0; axis < read.shape.size(); ++axis) {
    if (view->offset == rows * read.strides[axis] && read.shape[axis] == rows + view->shape[axis]) {
      return axis;
    }
  }
  return std::nullopt;
}

bool is_cache(Value operand, const graph::Function& function) {
  const Value storage = graph::storage_of(operand);
  return storage.made_by<graph::Alloc>() != nullptr &&
         std::ranges::count(function.outputs, storage, &graph::Output::value) > 0;
}

}  // namespace

std::unordered_map<kernel::Buffer, Shape> settled_parts(const graph::Module& module,
                                                        const Node& call,
                                                        const kernel::Kernel& kernel) {
  std::unordered_map<kernel::Buffer, Shape> parts;
  const Shape& sizes = call.op.as<Call>()->sizes;
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const kernel::Buffer& parameter = kernel.parameters[i];
    if (!parameter->is_read_only() || !is_cache(call.operands[i], module.main)) continue;
    const std::vector<Value> writes = writes_to(graph::storage_of(call.operands[i]), module);
    if (writes.empty()) parts[parameter] = parameter->shape;
    const auto* read = call.operands[i].made_by<View>();
    if (writes.size() != 1 || read == nullptr || read->offset != 0) continue;
    for (size_t size = 0; size < sizes.size(); ++size) {
      const std::optional<size_t> axis = axis_of_append(writes[0], *read, sizes[size]);
      if (axis) (parts[parameter] = parameter->shape)[*axis] = kernel.sizes[size];
    }
  }
  return parts;
}

}  // namespace lissom::schedule
