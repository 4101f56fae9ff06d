#include "runtime/footprint.h"

#include "runtime/sized_program.h"

namespace lissom::runtime {

Footprint footprint(const Program& program, std::span<const Array> inputs) {
  std::vector<const Array*> matched;
  match_arrays(program.inputs, inputs, "input", matched);
  const std::vector<const void*> nowhere(program.constants.size());
  SizedProgram sized(program, SymbolValues(program.inputs, matched), nowhere, nullptr);
  return {sized.output_shapes(), sized.arena_bytes(), std::ssize(sized.launches())};
}

}  // namespace lissom::runtime
