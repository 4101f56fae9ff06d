#include "onnx/custom.h"

#include "base/error.h"
#include "base/words.h"
#include "graph/control.h"
#include "graph/ops/invoke.h"
#include "graph/ops/kernel_call.h"
#include "graph/ops/sources.h"

namespace lissom::onnx {
namespace {

using graph::Value;

struct Parameter {
  std::string name;
  graph::Type type;
};

template <class Number>
Tensor numbers(std::span<const Number> values, Tensor::Sizes shape, const graph::Type& wanted) {
  constexpr bool kIsFloat = std::is_floating_point_v<Number>;
  const DType own = kIsFloat ? DType::F32 : DType::I64;
  const bool converts =
      !wanted.form.is_any && !is_coded(wanted.dtype) && (!kIsFloat || is_float(wanted.dtype));
  Tensor tensor(converts ? wanted.dtype : own, std::move(shape));
  for (int64_t i = 0; i < tensor.count(); ++i) {
    if (is_float(tensor.dtype())) {
      tensor.set_float(i, static_cast<double>(values[i]));
      continue;
    }
    tensor.set_int(i, static_cast<int64_t>(values[i]));
    if (tensor.get_int(i) != values[i]) fail("{} is no {}", values[i], tensor.dtype());
  }
  return tensor;
}

Value value_of(graph::Builder& build, const Attribute& attribute, const graph::Type& wanted) {
  const auto convert = [&]<class T>(const T& given) -> Value {
    if constexpr (std::is_arithmetic_v<T>) {
      return build(graph::Constant{numbers<T>({&given, 1}, {}, wanted)});
    } else if constexpr (std::is_same_v<T, std::vector<int64_t>> ||
                         std::is_same_v<T, std::vector<double>>) {
      return build(
          graph::Constant{numbers<typename T::value_type>(given, {std::ssize(given)}, wanted)});
    } else if constexpr (std::is_same_v<T, Tensor>) {
      return build(graph::Constant{given});
    } else if constexpr (std::is_same_v<T, std::string>) {
      return call_external(build, "strings", {}, {DType::String}, {}, {given});
    } else {
      fail("it is not a number, a list of numbers, a tensor or a string");
    }
  };
  return std::visit(convert, attribute);
}

std::vector<Value> arguments_for(graph::Builder& build, const std::vector<Parameter>& parameters,
                                 const Node& node, std::vector<Value> arguments) {
  if (arguments.size() > parameters.size()) {
    fail("its definition takes {}, got {}", counted(parameters.size(), "input"), arguments.size());
  }
  Attributes unused = node.attributes;
  const size_t inputs = arguments.size();
  arguments.resize(parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    const auto& [name, type] = parameters[i];
    if (arguments[i]) continue;
    if (const auto given = unused.find(name); i >= inputs && given != unused.end()) {
      arguments[i] = with_context(str("attribute \"{}\"", name),
                                  [&] { return value_of(build, given->second, type); });
      unused.erase(given);
    } else if (type.form.is_optional || type.form.is_any) {
      arguments[i] = call_external(build, "nothing", {}, type);
    } else {
      fail("its definition needs \"{}\", as an input or an attribute", name);
    }
  }
  if (!unused.empty())
    fail("its definition has no input \"{}\" for the attribute", unused.begin()->first);
  return arguments;
}

}  // namespace

bool defines_operator(const graph::Module& library, const std::string& name) {
  return library.functions.contains(name) || library.kernels.contains(name);
}

std::vector<Value> import_custom(graph::Builder& build, const graph::Module& library,
                                 const Node& node, std::vector<Value> inputs) {
  const std::string name = operator_name(node);
  std::vector<Parameter> parameters;
  std::optional<graph::Op> op;
  if (const auto found = library.functions.find(name); found != library.functions.end()) {
    op = graph::Invoke{name, found->second};
    for (const Value input : found->second->inputs) {
      parameters.push_back({input.made_by<graph::Input>()->label, input.type()});
    }
  } else {
    const auto call = graph::KernelCall::of(library.kernels.at(name));
    op = call;
    for (const kernel::Buffer& buffer : call.operand_parameters()) {
      parameters.push_back({buffer->name, {buffer->dtype}});
    }
  }
  std::vector<Value> results =
      results_of(build.add(*op, arguments_for(build, parameters, node, std::move(inputs))));
  for (Value& result : results) {
    if (result.type().form.is_any) fail("its definition must say what it gives, and not give any");
    result = settled(build, result);
  }
  return results;
}

}  // namespace lissom::onnx
