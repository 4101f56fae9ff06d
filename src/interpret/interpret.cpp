#include "interpret/interpret.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/words.h"
#include "graph/call_conditions.h"
#include "graph/meaning.h"
#include "graph/ops/cache.h"
#include "graph/ops/effects.h"
#include "graph/ops/host.h"
#include "graph/ops/invoke.h"
#include "graph/ops/kernel_call.h"
#include "graph/ops/offload.h"
#include "graph/ops/regions.h"
#include "graph/ops/routines.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "interpret/block.h"
#include "interpret/routines.h"
#include "runtime/external/external.h"
#include "runtime/match.h"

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

using runtime::Object;
using Objects = std::vector<Object>;

class Interpreter {
 public:
  Interpreter(const graph::Module& module, const LoopRunner& run_loops)
      : module_(module), run_loops_(run_loops) {}

  std::vector<Tensor> run(std::span<const Tensor> inputs) {
    if (inputs.size() != module_.main.inputs.size())
      fail("expected {}, got {}", counted(module_.main.inputs.size(), "input"), inputs.size());
    Objects given;
    for (size_t i = 0; i < inputs.size(); ++i) {
      bind(*module_.main.inputs[i].node, inputs[i]);
      given.push_back(Object::of(inputs[i]));
    }
    std::vector<Tensor> outputs;
    for (const Object& output : run(module_.main, given)) {
      if (output.kind != Object::Kind::Tensor) fail("the interpreter gives only tensors");
      outputs.push_back(output.tensor.dense());
    }
    return outputs;
  }

 private:
  void bind(const Node& node, const Tensor& value) {
    const auto& input = *node.op.as<graph::Input>();
    if (input.form.is_any) return;
    bool fits = value.dtype() == input.dtype && !input.form.is_sequence &&
                (!input.form.has_rank || value.shape().size() == input.shape.size());
    for (size_t i = 0; fits && i < input.shape.size(); ++i) {
      const Dim& size = input.shape[i];
      if (size.is_symbol()) sizes_.emplace(size, value.shape()[i]);
      fits = size == kUnknownSize || lissom::evaluate(size, sizes_) == value.shape()[i];
    }
    if (!fits)
      fail("input \"{}\" must be {}, got {}{}", input.label, node.results[0], value.dtype(),
           value.shape());
  }

  Objects run(const graph::Function& function, std::span<const Object> inputs) {
    std::vector<Objects> values(function.nodes.size());  // By position.
    const auto value_of = [&](graph::Value value) {
      return values[value.node->position][value.index];
    };
    for (const auto& node : function.nodes) {
      Objects operands(node->operands.size());
      std::ranges::transform(node->operands, operands.begin(), value_of);
      values[node->position] =
          with_context(node->origin.empty() ? node->op.name() : node->origin, [&] {
            if (node->op.as<graph::Input>() != nullptr) return Objects{inputs[node->position]};
            if (node->op.as<graph::KernelCall>() != nullptr) return call_kernel(*node, operands);
            return node->op.on_host() ? host_step(*node, std::move(operands))
                                      : Objects{Object::of(step(*node, operands))};
          });
    }
    Objects outputs;
    for (const graph::Output& output : function.outputs) outputs.push_back(value_of(output.value));
    return outputs;
  }

  Objects host_step(const Node& node, Objects operands) {
    for (Object& operand : operands) {
      if (operand.kind == Object::Kind::Tensor) operand.tensor = operand.tensor.dense();
    }
    if (const auto* branches = node.op.as<graph::If>()) return run_if(*branches, operands);
    if (const auto* loop = node.op.as<graph::Loop>())
      return run_loop(*loop, std::move(operands), node.results.size());
    if (const auto* offload = node.op.as<graph::Offload>()) return run(*offload->body[0], operands);
    if (const auto* invoke = node.op.as<graph::Invoke>())
      return run_callee(*invoke->callee, operands);
    if (const auto call = as_external(node.op)) return run_external(*call, operands);
    if (const auto* narrow = node.op.as<graph::Narrow>()) {
      match(operands[0], narrow->type, narrow->symbols.all);
      return operands;
    }
    if (node.op.as<graph::ToDevice>() != nullptr) return operands;
    const auto* bind = node.op.as<graph::Bind>();
    const Shape symbols = symbols_bound_by(node.op);
    for (int64_t i = 0; i < std::ssize(symbols); ++i) {
      const int64_t value = bind != nullptr ? lissom::evaluate(bind->values[i], sizes_)
                                            : operands[0].tensor.get_int(i);
      sizes_[symbols[i]] = std::clamp(value, symbols[i].range().min, symbols[i].range().max);
    }
    return {};
  }

  void match(const Object& value, const graph::Type& type, const Shape& symbols = {}) {
    runtime::match(
        value, {"", type.dtype, type.shape, type.form}, symbols,
        [&](const Dim& symbol, int64_t size) { sizes_[symbol] = size; },
        [&](const Dim& size) { return lissom::evaluate(size, sizes_); });
  }

  Objects run_callee(const graph::Function& callee, const Objects& arguments) {
    Bindings outer = std::exchange(sizes_, {});
    for (size_t i = 0; i < arguments.size(); ++i) {
      const graph::Value input = callee.inputs[i];
      if (input.type().is_plain()) bind(*input.node, arguments[i].tensor);
    }
    Objects results = run(callee, arguments);
    sizes_ = std::move(outer);
    return results;
  }

  Objects run_external(const graph::External& call, const Objects& operands) {
    const Tensor::Sizes sizes = evaluate_all(call.sizes, sizes_);
    const size_t count = call.results.size();
    Objects results = runtime::external::find_function(call.function)(
        {host_, operands, sizes, call.texts, count});
    if (results.size() != count)
      fail("expected {}, got {}", counted(count, "result"), results.size());
    if (runtime::external::is_built_in(call.function)) return results;
    for (size_t i = 0; i < count; ++i) match(results[i], call.results[i]);
    return results;
  }

  Objects run_if(const graph::If& op, std::span<const Object> operands) {
    size_t taken = 0;
    for (; taken < op.conditions.size() && lissom::evaluate(op.conditions[taken], sizes_) == 0;
         ++taken) {
      operands = operands.subspan(op.regions[taken]->inputs.size());
    }
    return run(*op.regions[taken], operands);
  }

  Objects run_loop(const graph::Loop& op, Objects inputs, size_t result_count) {
    Objects results(result_count, Object::of(Objects()));
    const int64_t count = lissom::evaluate(op.count, sizes_);
    for (int64_t index = 0; index < count; ++index) {
      sizes_[op.index.all[0]] = index;
      const Objects outputs = run(*op.body[0], inputs);
      std::copy_n(outputs.begin(), op.carried, inputs.begin());
      for (size_t i = op.carried; i < result_count; ++i)
        results[i].items.push_back(Object::of(outputs[i].tensor.dense()));
      if (op.may_stop && outputs.back().tensor.get_int(0) == 0) break;
    }
    std::copy_n(inputs.begin(), op.carried, results.begin());
    return results;
  }

  Tensor step(const Node& node, const Objects& objects) const {
    std::vector<Tensor> operands(objects.size());
    std::ranges::transform(objects, operands.begin(), &Object::tensor);
    Tensor result;
    if (const auto* constant = node.op.as<graph::Constant>()) {
      result = constant->value;
    } else if (const auto* check = node.op.as<graph::Check>()) {
      run_check(*check);
    } else if (const auto* alloc = node.op.as<graph::Alloc>()) {
      result = Tensor(alloc->dtype, evaluate_all(alloc->shape, sizes_));
      std::memset(result.mutable_data(), 0xff, result.bytes());  // NaN in every float type.
    } else if (const auto* view = node.op.as<graph::View>()) {
      result = part_of(operands[0], *view);
    } else if (const auto* call = node.op.as<graph::Call>()) {
      run_call(node, *call, operands);
    } else if (node.op.as<graph::Cache>() != nullptr) {
      fail("the interpreter keeps no state, so it cannot run a cache");
    } else {
      result = evaluate(node, operands, sizes_);
    }
    return result;
  }

  void run_check(const graph::Check& check) const {
    if (lissom::evaluate(check.condition, sizes_) != 0) return;
    throw Error(graph::fill_in(check.message, substitute(check.values, sizes_)));
  }

  Tensor part_of(const Tensor& whole, const graph::View& view) const {
    const int64_t offset = lissom::evaluate(view.offset, sizes_);
    Tensor part =
        whole.view(evaluate_all(view.shape, sizes_), evaluate_all(view.strides, sizes_), offset);
    if (part.count() > 0 &&
        (offset < 0 || offset + part.offset_of(part.count() - 1) >= whole.count())) {
      fail("the view reaches outside its alloc");
    }
    return part;
  }

  void run_call(const Node& node, const graph::Call& call, std::vector<Tensor>& operands) const {
    const kernel::Kernel& kernel = module_.kernels.at(call.kernel);
    for (const auto& condition : conditions_of_call(node, kernel)) run_check(condition.check);

    Memory memory;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (node.operands[i].made_by<graph::View>() == nullptr) operands[i] = operands[i].dense();
      memory[kernel.parameters[i]] = bytes_of(operands[i]);
    }
    const Tensor::Sizes sizes = evaluate_all(call.sizes, sizes_);
    run_kernel(kernel, memory, bind_sizes(kernel, {sizes.begin(), sizes.end()}));
  }

  Objects call_kernel(const Node& node, const Objects& operands) const {
    const auto& call = *node.op.as<graph::KernelCall>();
    Memory memory;
    Objects results;
    std::vector<Tensor> arguments;
    auto operand = operands.begin();
    for (const kernel::Buffer& parameter : call.definition->parameters) {
      if (parameter->scope != kernel::Scope::Output) {
        arguments.push_back(operand++->tensor.dense());
      } else {
        Tensor& result = arguments.emplace_back(
            parameter->dtype, evaluate_all(node.results[results.size()].shape, sizes_));
        if (parameter->is_inout) result.copy_from(operand++->tensor);
        results.push_back(Object::of(result));
      }
      memory[parameter] = bytes_of(arguments.back());
    }
    Bindings sizes =
        call.bind_sizes([&](int i) -> const graph::Type& { return node.operands[i].type(); });
    for (auto& [symbol, size] : sizes) size = lissom::evaluate(size, sizes_);
    run_kernel(*call.definition, memory, sizes);
    return results;
  }

  void run_kernel(const kernel::Kernel& kernel, const Memory& memory, const Bindings& sizes) const {
    if (kernel.block() != nullptr) return run_block(*kernel.block(), memory, sizes);
    if (!run_loops_) fail("the kernel {} is loops, not a block", kernel.name);
    run_loops_(kernel, memory, sizes);
  }

  const graph::Module& module_;
  const LoopRunner& run_loops_;
  runtime::external::Host host_;
  Bindings sizes_;
};

}  // namespace

std::vector<Tensor> run(const graph::Module& module, std::span<const Tensor> inputs,
                        const LoopRunner& run_loops) {
  return Interpreter(module, run_loops).run(inputs);
}

Tensor evaluate(const Node& node, std::span<const Tensor> operands, const Bindings& sizes) {
  std::vector<graph::Type> types;
  types.reserve(node.operands.size());
  for (const graph::Value& operand : node.operands) types.push_back(operand.type());
  const graph::Type& type = node.results.at(0);
  Tensor result(type.dtype, evaluate_all(type.shape, sizes));
  if (is_routine(node.op)) {
    run_routine(node.op, operands, result);
    return result;
  }
  const graph::Meaning meaning = graph::meaning_of(node.op, types, type);
  ensure(static_cast<bool>(meaning.element), "{} has no meaning by element", node.op.name());

  const kernel::Buffer output =
      kernel::make_buffer("result", storage_type(type.dtype), type.shape, kernel::Scope::Output, 1);
  Memory memory = {{output, bytes_of(result)}};
  std::vector<Tensor> dense(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    dense[i] = operands[i].dense();
    memory[meaning.operands[i]] = bytes_of(dense[i]);
  }
  run_block({meaning.axes, {{output, meaning.axes, kernel::cast(meaning.element, output->dtype)}}},
            memory, sizes);
  return result;
}

}  // namespace lissom::interpret
