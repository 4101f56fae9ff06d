#include "schedule/task.h"

#include <algorithm>

#include "base/error.h"

namespace lissom::schedule {
namespace {

int position_of(const kernel::Kernel& kernel, const kernel::Buffer& parameter) {
  const auto found = std::ranges::find(kernel.parameters, parameter);
  ensure(found != kernel.parameters.end(), "{} is not a parameter", parameter->name);
  return static_cast<int>(found - kernel.parameters.begin());
}

}  // namespace

const Tensor* Task::constant(const kernel::Buffer& parameter) const {
  const auto& value = constants[position_of(kernel, parameter)];
  return value ? &*value : nullptr;
}

Loops::Loops(const Task& task, std::string_view kind)
    : Builder(std::string(kind), task.kernel.sizes), task_(task) {}

kernel::Buffer Loops::flat(const kernel::Buffer& parameter) {
  kernel::Buffer& buffer = flat_[parameter];
  if (!buffer && parameter->is_texture())
    buffer = reshaped(parameter, parameter->shape, parameter->strides);
  if (!buffer)
    buffer = reshaped(parameter, {kernel::span_of(parameter->shape, parameter->strides)}, {1});
  return buffer;
}

kernel::Buffer Loops::reshaped(const kernel::Buffer& parameter, Shape shape, Shape strides) {
  arguments_.emplace_back(position_of(task_.kernel, parameter));
  kernel::BufferNode node = *parameter;
  node.shape = std::move(shape);
  node.strides = std::move(strides);
  return Builder::parameter(std::move(node));
}

kernel::Buffer Loops::settled(const kernel::Buffer& parameter) {
  arguments_.emplace_back(position_of(task_.kernel, parameter));
  return Builder::parameter({"settled",
                             parameter->dtype,
                             {kernel::span_of(parameter->shape, parameter->strides)},
                             {1},
                             kernel::Scope::Constant,
                             parameter->alignment});
}

kernel::Buffer Loops::add_constant(std::string_view name, const Tensor& value) {
  const kernel::Buffer buffer = parameter(
      {std::string(name), value.dtype(), {value.count()}, {1}, kernel::Scope::Constant, 64});
  arguments_.emplace_back(value.reshaped({value.count()}));
  return buffer;
}

kernel::Buffer Loops::add_texture(std::string_view name, const Tensor& value) {
  const Shape shape(value.shape().begin(), value.shape().end());
  arguments_.emplace_back(value.dense());
  return parameter({.name = std::string(name),
                    .dtype = value.dtype(),
                    .shape = shape,
                    .strides = row_major_strides(shape),
                    .scope = kernel::Scope::Constant,
                    .alignment = static_cast<int>(value.shape().back()) * size_of(value.dtype()),
                    .memory = MemoryScope::Texture});
}

kernel::Buffer Loops::scratch(const Dim& count, kernel::Scope scope) {
  arguments_.emplace_back(Scheduled::kScratch);
  return parameter({"scratch", DType::F32, {count}, {1}, scope, 16});
}

void Loops::wait_for_inputs() {
  if (!target().has_dependent_launch()) return;
  run("wait_for_previous");
  run("release_next");
}

Scheduled Loops::finish() && {
  auto arguments = std::move(arguments_);
  return {static_cast<Builder&&>(*this).finish(), std::move(arguments)};
}

}  // namespace lissom::schedule
