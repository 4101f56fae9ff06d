#include "runtime/footprint.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "runtime/selection.h"
#include "runtime/sized_program.h"

namespace lissom::runtime {
namespace {

// A buffer is alive from the first launch that is given it to the last.
int64_t most_alive(const Program& program, const Stretch& stretch,
                   std::span<const SizedLaunch> launches, const SymbolValues& value_of) {
  std::map<int, std::pair<size_t, size_t>> lives;
  for (size_t i = 0; i < launches.size(); ++i) {
    for (const Address& address : launches[i].step->addresses) {
      if (address.space == Space::Buffer)
        lives.try_emplace(address.index, i, i).first->second.second = i;
    }
  }
  std::vector<int64_t> changes(launches.size() + 1);
  for (const auto& [buffer, life] : lives) {
    const int64_t bytes = value_of(program.buffers[stretch.first_buffer + buffer].bytes);
    changes[life.first] += bytes;
    changes[life.second + 1] -= bytes;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return std::ranges::max(changes);
}

}  // namespace

Footprint footprint(const Program& program, std::span<const Array> inputs) {
  if (!program.script.empty()) fail("the model's sizes are known only once it runs");
  std::vector<const Array*> matched;
  match_arrays(program.inputs, inputs, "input", matched);
  const std::vector<const void*> nowhere(program.constants.size());
  const SymbolValues value_of(program.inputs, matched);
  const Stretch stretch = stretch_of(program, plan_for(program, value_of));
  SizedProgram sized(program, stretch, value_of, nowhere, nullptr);
  return {sized.output_shapes(), sized.arena_bytes(), std::ssize(sized.launches()),
          most_alive(program, stretch, sized.launches(), value_of)};
}

}  // namespace lissom::runtime
