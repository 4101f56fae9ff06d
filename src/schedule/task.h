// What a schedule template is given, and what it gives back.
#pragma once

#include <optional>
#include <unordered_map>

#include "base/tensor.h"
#include "dim/analysis.h"
#include "kernel/builder.h"
#include "kernel/target.h"

namespace lissom::schedule {

class PackedWeights;

// One call of a kernel that is a block.
struct Task {
  const kernel::Kernel& kernel;
  const kernel::Target& target;
  Bindings likely;  // A constant for each of the kernel's sizes.
  // By parameter: the elements of a Constant one. Its tensor has the parameter's shape, but its
  // own strides.
  std::vector<std::optional<Tensor>> constants;
  bool allows_tf32 = false;         // The factors of an f32 contraction may be rounded to 11 bits.
  int choice = 0;                   // Which candidate to build: 0 is the cost model's favourite.
  PackedWeights* packed = nullptr;  // What other tasks have packed, if there are any.
  bool is_decoder = false;  // Its weights also meet single rows, so their packing must suit those.
  // For a parameter that is a decoder's cache: the shape of the part that earlier runs wrote.
  std::unordered_map<kernel::Buffer, Shape> settled;

  const kernel::Block& block() const { return *kernel.block(); }
  int64_t estimate(const Dim& size) const { return evaluate(size, likely); }
  const Tensor* constant(const kernel::Buffer& parameter) const;
};

struct Scheduled {
  static constexpr int kScratch = -1;

  kernel::Kernel kernel;
  // For each of its parameters: the position of the task's argument to pass, kScratch, or a new
  // constant.
  std::vector<std::variant<int, Tensor>> arguments;
  int choices = 1;  // How many candidates the template has for this task, the likeliest first.
  std::string description;  // Of the problem and of this candidate, for the report of a tuning.

  // A launch that comes first, and how many f32 elements of scratch it leaves for this one.
  std::shared_ptr<const Scheduled> before;
  Dim scratch;
};

// A kernel of loops in the making. It has the task's sizes, and the parameters that it asks for.
class Loops : public kernel::Builder {
 public:
  // `kind` names the template, and becomes the start of the kernel's name.
  Loops(const Task& task, std::string_view kind);

  const Task& task() const { return task_; }
  const kernel::Target& target() const { return task_.target; }

  // One of the block's parameters as a flat array, indexed by kernel::offset_in().
  // A texture keeps its four axes.
  kernel::Buffer flat(const kernel::Buffer& parameter);
  // The same elements under other axes, as a further parameter.
  kernel::Buffer reshaped(const kernel::Buffer& parameter, Shape shape, Shape strides);
  // A flat one as a further parameter, a Constant one, through which to read only what is settled.
  kernel::Buffer settled(const kernel::Buffer& parameter);
  // A new Constant parameter, such as packed weights, as a flat array aligned to 64 bytes.
  kernel::Buffer add_constant(std::string_view name, const Tensor& value);
  // The same as a texture, with the four axes of the value.
  kernel::Buffer add_texture(std::string_view name, const Tensor& value);

  // The scratch that two launches share, as an Output or an Input.
  kernel::Buffer scratch(const Dim& count, kernel::Scope scope);

  // On a GPU with dependent launch: waits for the previous kernel and releases the next.
  void wait_for_inputs();

  Scheduled finish() &&;  // NOLINT(bugprone-derived-method-shadowing-base-method): on purpose.

 private:
  const Task& task_;
  std::unordered_map<kernel::Buffer, kernel::Buffer> flat_;
  std::vector<std::variant<int, Tensor>> arguments_;
};

// A template gives nothing for a block that is not its kind.
using Template = std::optional<Scheduled> (*)(const Task& task);

}  // namespace lissom::schedule
