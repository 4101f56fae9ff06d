#include "runtime/footprint.h"

#include "base/error.h"
#include "runtime/selection.h"
#include "runtime/sized_program.h"

namespace lissom::runtime {

Footprint footprint(const Program& program, std::span<const Array> inputs) {
  if (!program.script.empty()) fail("the model's sizes are known only once it runs");
  std::vector<const Array*> matched;
  match_arrays(program.inputs, inputs, "input", matched);
  const std::vector<const void*> nowhere(program.constants.size());
  const SymbolValues value_of(program.inputs, matched);
  SizedProgram sized(program, stretch_of(program, plan_for(program, value_of)), value_of, nowhere,
                     nullptr);
  return {sized.output_shapes(), sized.arena_bytes(), std::ssize(sized.launches())};
}

}  // namespace lissom::runtime
