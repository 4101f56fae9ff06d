#include "interpret/interpret.h"

#include <cstring>

#include "base/error.h"
#include "graph/meaning.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "interpret/block.h"

namespace lissom::interpret {
namespace {

using graph::Node;

Tensor::Sizes evaluate_all(const Shape& dims, const Bindings& sizes) {
  Tensor::Sizes values;
  for (const Dim& dim : dims) values.push_back(lissom::evaluate(dim, sizes));
  return values;
}

// From the tensor's first element to its last.
std::span<std::byte> bytes_of(Tensor& tensor) {
  const int64_t count = tensor.count() == 0 ? 0 : tensor.offset_of(tensor.count() - 1) + 1;
  return {tensor.mutable_data(), static_cast<size_t>(count * size_of(tensor.dtype()))};
}

class Interpreter {
 public:
  Interpreter(const graph::Module& module, std::span<const Tensor> inputs,
              const LoopRunner& run_loops)
      : module_(module), run_loops_(run_loops), values_(module.main.nodes.size()) {
    if (inputs.size() != module.main.inputs.size()) {
      fail("expected {} inputs, got {}", module.main.inputs.size(), inputs.size());
    }
    for (size_t i = 0; i < inputs.size(); ++i) bind(*module.main.inputs[i].node, inputs[i]);
  }

  std::vector<Tensor> run() {
    for (const auto& node : module_.main.nodes) {
      with_context(node->origin.empty() ? node->op.name() : node->origin, [&] { step(*node); });
    }
    std::vector<Tensor> outputs;
    outputs.reserve(module_.main.outputs.size());
    for (const graph::Output& output : module_.main.outputs) {
      outputs.push_back(values_[output.value.node->position].dense());
    }
    return outputs;
  }

 private:
  void bind(const Node& node, const Tensor& value) {
    const auto& input = *node.op.as<graph::Input>();
    bool fits = value.dtype() == input.dtype && value.shape().size() == input.shape.size();
    for (size_t i = 0; fits && i < input.shape.size(); ++i) {
      const Dim& size = input.shape[i];
      if (size.is_symbol()) sizes_.emplace(size, value.shape()[i]);
      fits = lissom::evaluate(size, sizes_) == value.shape()[i];
    }
    if (!fits) {
      fail("input \"{}\" must be {}, got {}{}", input.label, node.results[0], value.dtype(),
           value.shape());
    }
    values_[node.position] = value;
  }

  void step(const Node& node) {
    std::vector<Tensor> operands;
    operands.reserve(node.operands.size());
    for (const graph::Value& operand : node.operands) {
      operands.push_back(values_[operand.node->position]);
    }
    Tensor& result = values_[node.position];
    if (const auto* constant = node.op.as<graph::Constant>()) {
      result = constant->value;
    } else if (const auto* check = node.op.as<graph::Check>()) {
      if (lissom::evaluate(check->condition, sizes_) == 0) {
        throw Error(graph::fill_in(check->message, substitute(check->values, sizes_)));
      }
    } else if (const auto* alloc = node.op.as<graph::Alloc>()) {
      result = Tensor(alloc->dtype, evaluate_all(alloc->shape, sizes_));
      std::memset(result.mutable_data(), 0xff, result.bytes());  // NaN in every float type.
    } else if (const auto* view = node.op.as<graph::View>()) {
      result = part_of(operands[0], *view);
    } else if (const auto* call = node.op.as<graph::Call>()) {
      run_call(node, *call, operands);
    } else if (node.op.as<graph::Input>() == nullptr) {
      result = evaluate(node, operands, sizes_);
    }
  }

  Tensor part_of(const Tensor& whole, const graph::View& view) const {
    const int64_t offset = lissom::evaluate(view.offset, sizes_);
    Tensor part =
        whole.view(evaluate_all(view.shape, sizes_), evaluate_all(view.strides, sizes_), offset);
    ensure(part.count() == 0 ||
               (offset >= 0 && offset + part.offset_of(part.count() - 1) < whole.count()),
           "a view reaches outside its storage");
    return part;
  }

  void run_call(const Node& node, const graph::Call& call, std::vector<Tensor>& operands) const {
    const kernel::Kernel& kernel = module_.kernels.at(call.kernel);
    if (kernel.block() == nullptr && !run_loops_)
      fail("the kernel {} is loops, not a block", kernel.name);
    Memory memory;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (node.operands[i].made_by<graph::View>() == nullptr) operands[i] = operands[i].dense();
      memory[kernel.parameters[i]] = bytes_of(operands[i]);
    }
    Bindings sizes;
    for (size_t i = 0; i < call.sizes.size(); ++i) {
      sizes[kernel.sizes[i]] = lissom::evaluate(call.sizes[i], sizes_);
    }
    if (kernel.block() == nullptr) return run_loops_(kernel, memory, sizes);
    run_block(*kernel.block(), memory, sizes);
  }

  const graph::Module& module_;
  const LoopRunner& run_loops_;
  std::vector<Tensor> values_;  // By position.
  Bindings sizes_;
};

}  // namespace

std::vector<Tensor> run(const graph::Module& module, std::span<const Tensor> inputs,
                        const LoopRunner& run_loops) {
  return Interpreter(module, inputs, run_loops).run();
}

Tensor evaluate(const Node& node, std::span<const Tensor> operands, const Bindings& sizes) {
  std::vector<graph::Type> types;
  types.reserve(node.operands.size());
  for (const graph::Value& operand : node.operands) types.push_back(operand.type());
  const graph::Type& type = node.results.at(0);
  const graph::Meaning meaning = graph::meaning_of(node.op, types, type);
  ensure(static_cast<bool>(meaning.element), "{} has no meaning by element", node.op.name());

  Tensor result(type.dtype, evaluate_all(type.shape, sizes));
  const kernel::Buffer output =
      kernel::make_buffer("result", type.dtype, type.shape, kernel::Scope::Output, 1);
  Memory memory = {{output, bytes_of(result)}};
  std::vector<Tensor> dense(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    dense[i] = operands[i].dense();
    memory[meaning.operands[i]] = bytes_of(dense[i]);
  }
  run_block({meaning.axes, {{output, meaning.axes, kernel::cast(meaning.element, type.dtype)}}},
            memory, sizes);
  return result;
}

}  // namespace lissom::interpret
