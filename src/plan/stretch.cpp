#include "plan/stretch.h"

#include <algorithm>
#include <limits>
#include <unordered_set>

#include "base/error.h"
#include "dim/analysis.h"
#include "graph/call_conditions.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "kernel/effects.h"
#include "kernel/tma.h"
#include "plan/memory.h"
#include "plan/offloads.h"
#include "runtime/alignment.h"

namespace lissom::plan {
namespace {

using graph::Node;
using graph::Value;
using runtime::Address;
using runtime::Space;

static_assert(graph::kStorageAlignment == runtime::kArrayAlignment);

Dim bytes_of(Value value) { return value.type().count() * size_of(value.dtype()); }

// Row-major and on a cache line, so that no vector of weights straddles two.
SharedBytes stored_form(const Tensor& tensor) {
  Tensor stored = tensor;
  if (!tensor.is_dense() || !runtime::is_aligned(tensor.data(), 64)) {
    stored = Tensor(tensor.dtype(), tensor.shape());
    stored.copy_from(tensor);
  }
  return {stored.storage(), static_cast<size_t>(stored.bytes())};
}

std::optional<runtime::Texture> texture_of(Value value) {
  if (value.type().scope != MemoryScope::Texture) return std::nullopt;
  const Shape& shape = value.shape();
  return runtime::Texture{static_cast<int>(shape[3].value()) * size_of(value.dtype()),
                          {shape[2], shape[1], shape[0]}};
}

class StretchPlanner {
 public:
  StretchPlanner(Draft& draft, Nodes nodes)
      : draft_(draft), target_(draft.target), program_(draft.program), nodes_(nodes) {}

  runtime::Stretch plan(std::span<const Value> inputs, std::span<const Value> outputs) && {
    runtime::Stretch stretch{.first_step = static_cast<int>(program_.steps.size()),
                             .first_buffer = static_cast<int>(program_.buffers.size())};
    add_ports(inputs, Space::Input, stretch.inputs);
    add_ports(outputs, Space::Output, stretch.outputs);
    add_buffers();
    for (const auto& node : nodes_) add_step(*node);
    stretch.end_step = static_cast<int>(program_.steps.size());
    stretch.end_buffer = static_cast<int>(program_.buffers.size());
    return stretch;
  }

 private:
  void add_ports(std::span<const Value> values, Space space, std::vector<runtime::Port>& ports) {
    for (const Value value : values) {
      if (texture_of(value))
        fail("the texture {} must be written and read with no host operation between",
             value.type());
      places_[value] = {space, static_cast<int>(ports.size())};
      ports.push_back({value.node->origin, value.dtype(), value.shape()});
    }
  }

  // Launches form a chain even where they overlap: each waits for the one before it to end before
  // it touches a buffer. So a buffer's bytes are free from the call after its last.
  void add_buffers() {
    std::vector<Value> allocs;
    std::vector<Lifetime> lifetimes;
    std::unordered_map<Value, size_t> positions;
    for (const auto& node : nodes_) {
      if (node->op.as<graph::Call>() == nullptr && node->op.as<LibraryCall>() == nullptr) continue;
      for (const Value operand : node->operands) {
        const Value storage = storage_of(operand);
        if (storage.made_by<graph::Alloc>() == nullptr || places_.contains(storage)) continue;
        const auto [entry, is_new] = positions.try_emplace(storage, allocs.size());
        if (is_new) {
          // The likely sizes are a guess, which the model's checks need not accept.
          const int64_t bytes = std::max<int64_t>(evaluate(bytes_of(storage), draft_.likely), 0);
          allocs.push_back(storage);
          lifetimes.push_back({runtime::padded(bytes), node->position});
        }
        lifetimes[entry->second].last = node->position;
      }
    }
    int number = 0;
    for (Stacked& stacked : stack_buffers(lifetimes)) {
      const Value alloc = allocs[stacked.buffer];
      places_[alloc] = {Space::Buffer, number++};
      program_.buffers.push_back({bytes_of(alloc), std::move(stacked.below), texture_of(alloc)});
    }
  }

  void add_step(const Node& node) {
    const graph::Op& op = node.op;
    if (const auto* check = op.as<graph::Check>()) {
      program_.steps.emplace_back(
          runtime::Check{node.origin, check->condition, check->message, check->values});
    } else if (const auto* call = op.as<graph::Call>()) {
      add_launch(node, *call);
    } else if (const auto* library_call = op.as<LibraryCall>()) {
      add_launch(node, *library_call);
    } else if (op.as<graph::Input>() == nullptr && op.as<graph::Constant>() == nullptr &&
               op.as<graph::Alloc>() == nullptr && op.as<graph::View>() == nullptr) {
      fail("{}: a graph that has allocs is not fused again, so it cannot have {} too", node.origin,
           spelling(op));
    }
  }

  void add_launch(const Node& node, const LibraryCall& call) {
    runtime::Launch launch{.origin = node.origin,
                           .sizes = call.sizes,
                           .offload = number_of(call.offload, program_),
                           .replaces = call.replaces};
    for (const Value operand : node.operands) launch.addresses.push_back(address_of(operand));
    program_.steps.emplace_back(std::move(launch));
  }

  void add_launch(const Node& node, const graph::Call& call) {
    const kernel::Kernel& kernel = draft_.kernels.at(call.kernel);
    for (const auto& [culprit, check] : conditions_of_call(node, kernel)) {
      if (!checked_.insert(check.condition).second) continue;
      program_.steps.emplace_back(
          runtime::Check{culprit->origin, check.condition, check.message, check.values});
    }
    const Bindings sizes = kernel::bind_sizes(kernel, call.sizes);
    runtime::Launch launch{.origin = node.origin,
                           .kernel = draft_.number_of(call.kernel),
                           .threads = kernel.thread.is_constant()
                                          ? 1
                                          : static_cast<int>(kernel.thread.extent().value()),
                           .cluster = kernel.cluster,
                           .shared_bytes = substitute(kernel::shared_layout(kernel).bytes, sizes),
                           .sizes = call.sizes,
                           .waits = kernel::runs_intrinsic(kernel, "wait_for_previous"),
                           .work = {substitute(kernel.work.flops, sizes),
                                    substitute(kernel.work.bytes, sizes), kernel.work.factor_bits}};
    spread(kernel, launch);
    for (const Dim& index : kernel.grid) launch.grid.push_back(substitute(index.extent(), sizes));
    for (const Value operand : node.operands) {
      if (target_.is_gpu()) require_narrow_indices(storage_of(operand), node.origin);
      launch.addresses.push_back(address_of(operand));
    }
    for (const Dim& size : call.sizes) {
      if (target_.is_gpu()) require_narrow_size(size, node.origin);
    }
    for (const kernel::TensorMap& map : kernel::tensor_maps(kernel)) {
      launch.tensor_maps.push_back(describe(map, kernel, sizes, node.origin));
    }
    program_.steps.emplace_back(std::move(launch));
  }

  runtime::TensorMap describe(const kernel::TensorMap& map, const kernel::Kernel& kernel,
                              const Bindings& sizes, const std::string& origin) {
    const kernel::BufferNode& buffer = *map.parameter;
    const auto position =
        std::ranges::find(kernel.parameters, map.parameter) - kernel.parameters.begin();
    runtime::TensorMap described{
        .address = static_cast<int>(position),
        .element_bytes = size_of(buffer.dtype),
        .shape = substitute(Shape(buffer.shape.rbegin(), buffer.shape.rend()), sizes),
        .box = {map.box.rbegin(), map.box.rend()},
        .swizzle = map.swizzle};
    for (size_t axis = buffer.shape.size() - 1; axis-- > 0;) {
      const Dim stride = substitute(buffer.strides[axis], sizes) * described.element_bytes;
      described.strides.push_back(stride);
      require(equal(stride % 16, 0), origin,
              str("TMA needs the rows of {} to lie a multiple of 16 bytes apart, and they are {{}} "
                  "bytes",
                  buffer.name),
              stride);
    }
    return described;
  }

  void require(const Dim& condition, const std::string& origin, std::string message,
               const Dim& value) {
    if (condition == 1 || !checked_.insert(condition).second) return;
    program_.steps.emplace_back(runtime::Check{origin, condition, std::move(message), {value}});
  }

  // Blocks that start early spread out only if they take over half of a multiprocessor's shared
  // memory, and two such launches cannot overlap. So of the kernels that reserve less, in order to
  // overlap, only those that fit beside a large launch before them are left so. Large clusters
  // spread out by themselves.
  void spread(const kernel::Kernel& kernel, runtime::Launch& launch) {
    if (!target_.has_dependent_launch()) return;
    const int over_half = target_.shared_bytes / 2 - 384;  // The driver adds 1 KB to each block.
    const bool is_padded =
        kernel.reserved_shared > 0 && launch.shared_bytes == kernel.reserved_shared;
    if (is_padded && !follows_half_ && launch.cluster <= 2) {
      launch.shared_bytes = std::max(kernel.reserved_shared, over_half);
    }
    const int64_t bytes = launch.shared_bytes.range().min;
    follows_half_ = bytes >= over_half && bytes <= over_half + 1024;
  }

  void require_narrow_indices(Value storage, const std::string& origin) {
    const Dim count = storage.type().count();
    require(less_equal(count, std::numeric_limits<int32_t>::max()), origin,
            "a tensor of {} elements is too large for a GPU's 32-bit indices", count);
  }

  // A size need not be that of any tensor: a model may compute with its shapes as it likes.
  void require_narrow_size(const Dim& size, const std::string& origin) {
    using Limits = std::numeric_limits<int32_t>;
    require(less_equal(Limits::min(), size) * less_equal(size, Limits::max()), origin,
            "the size {} is too large for a GPU's 32-bit indices", size);
  }

  Address address_of(Value value) {
    if (const auto* view = value.made_by<graph::View>()) {
      Address address = address_of(value.operand(0));
      address.offset += view->offset * size_of(value.dtype());
      return address;
    }
    if (const auto* constant = value.made_by<graph::Constant>();
        constant && !places_.contains(value)) {
      const std::optional<runtime::Texture> texture = texture_of(value);
      places_[value] = {Space::Constant, texture ? draft_.number_of(constant->value, *texture)
                                                 : draft_.number_of(constant->value)};
    }
    return places_.at(value);
  }

  Draft& draft_;
  const kernel::Target& target_;
  runtime::Program& program_;
  Nodes nodes_;
  std::unordered_map<Value, Address> places_;
  std::unordered_set<Dim> checked_;
  bool follows_half_ = false;
};

}  // namespace

int Draft::number_of(const std::string& kernel) {
  const auto [entry, is_new] = kernel_numbers.try_emplace(kernel, program.code.size());
  if (is_new) {
    ensure(code.contains(kernel), "kernel {} has no code", kernel);
    program.code.push_back({kernel, share(std::move(code[kernel]))});
  }
  return entry->second;
}

// Unequal weights differ within their first bytes, so comparing costs less than hashing would.
int Draft::number_of(const Tensor& constant) {
  SharedBytes bytes = stored_form(constant);
  const auto [entry, is_new] = constant_numbers.try_emplace(bytes.text(), program.constants.size());
  if (is_new) program.constants.push_back(std::move(bytes));
  return entry->second;
}

int Draft::number_of(const Tensor& constant, const runtime::Texture& texture) {
  SharedBytes bytes = stored_form(constant);
  const auto [entry, is_new] =
      texture_numbers.try_emplace({constant.shape(), bytes.text()}, program.constants.size());
  if (is_new) {
    program.constants.push_back(std::move(bytes));
    program.constant_textures[entry->second] = texture;
  }
  return entry->second;
}

runtime::Stretch plan_stretch(Draft& draft, Nodes nodes, std::span<const Value> inputs,
                              std::span<const Value> outputs) {
  return StretchPlanner(draft, nodes).plan(inputs, outputs);
}

}  // namespace lissom::plan
