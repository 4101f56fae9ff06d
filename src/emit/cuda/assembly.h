// Inline PTX. All of it is volatile, so the compiler's front end keeps memory accesses, waits and
// barriers in the order in which the kernel has them; the assembler still schedules freely.
#pragma once

#include "emit/source/value.h"

namespace lissom::emit::cuda {

// One asm statement. Its functions add operands, and give their spelling for the instruction.
class Assembly {
 public:
  explicit Assembly(source::Text& text) : text_(text) {}

  // Declares registers for the instruction to write, and gives "%0" or "{%0, %1}". Outputs come
  // before inputs. `zeroed` ones keep their zeros if the instruction is skipped.
  std::string outputs(DType type, int count, bool zeroed = false);
  // The same, for variables that it reads and changes.
  std::string updates(DType type, std::span<const std::string> names);
  std::string input(DType type, const std::string& name);
  std::string inputs(DType type, std::span<const std::string> names);
  // The registers that hold a value.
  std::string inputs(const source::Value& value);

  // Writes the statement, to be skipped unless the bool `condition` is empty or true, and gives
  // the names of its outputs.
  std::vector<std::string> write(std::string_view instruction, const std::string& condition = {});

 private:
  std::string next_operand() const { return str("%{}", outputs_.size() + inputs_.size()); }

  source::Text& text_;
  std::vector<std::string> names_;
  std::vector<std::string> outputs_;
  std::vector<std::string> inputs_;
};

}  // namespace lissom::emit::cuda
