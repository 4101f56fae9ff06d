// Steps through a program's script.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "runtime/block_pool.h"
#include "runtime/cpu_part.h"
#include "runtime/executor.h"
#include "runtime/external/external.h"

namespace lissom::runtime {

class Machine final : public external::Host {
 public:
  explicit Machine(Executor& executor);

  // Shows each output to `deliver`, which copies it. The copies are complete on return.
  using Deliver = std::function<void(int output, const Object& value)>;
  void run(std::span<const NamedObject> inputs, Stream stream, const Deliver& deliver);

  Tensor read(const Object& tensor) override;
  Object allocate(DType dtype, Tensor::Sizes shape) override;
  void copy(void* to, const void* from, int64_t bytes) override;

 private:
  void take_inputs(std::span<const NamedObject> inputs);
  void encode_strings(Object& value);
  void end_run();

  // Tells whether to jump.
  bool execute(const Instruction& instruction);
  void run_stretch(const Instruction& instruction);
  void fetch(Object& input, bool to_cpu_part);
  Object allocate_in(bool cpu_part, DType dtype, Tensor::Sizes shape);
  void read_sizes(const Instruction& instruction);
  void narrow(const Instruction& instruction);
  void call_external(const Instruction& instruction);
  void move_values(const Instruction& instruction);
  void load_constant(const Instruction& instruction);

  Object& tensor_in(int slot);
  // Sequences are costly to copy, so those in the `spare` slots may be taken out of them.
  std::vector<Object> operands_of(const Instruction& instruction, std::span<const int> spare);
  void set_results(const Instruction& instruction, std::vector<Object> values);

  Executor& executor_;
  const Program& program_;
  BlockPool pool_;
  std::optional<CpuPart> cpu_;  // Of a program for a GPU that has one.
  std::vector<Object> slots_;
  std::optional<SymbolValues> value_of_;
};

}  // namespace lissom::runtime
