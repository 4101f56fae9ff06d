// Runs a decoder's entries on states.
#pragma once

#include "runtime/decoder.h"
#include "runtime/decoder_state.h"
#include "runtime/executor.h"

namespace lissom::runtime {

// A context has one. What it prepares serves every length within a capacity, so only the checks
// that mention the length are evaluated again at each step.
class DecoderRun {
 public:
  explicit DecoderRun(Executor& executor);

  // As Context::decode.
  void run(DecoderState& state, bool last_token_only, std::span<const Array> inputs,
           const Allocator& allocate, Stream stream);

 private:
  struct Prepared {
    const Entry& entry;
    EntrySizes sizes;
    std::vector<Port> given;  // With no size where that is of the cached and the new tokens.
    std::vector<const Check*> late_checks;
  };

  SymbolValues bind(const Prepared& prepared, const DecoderState& state, bool last_token_only,
                    std::span<const Array> inputs);
  SizedProgram& prepare(const Prepared& prepared, const SymbolValues& value_of);
  // Gives whether any of the caller's arrays is on the host.
  bool place_arrays(const Entry& entry, const SizedProgram& sized, const Allocator& allocate);

  Executor& executor_;
  const Program& program_;
  std::vector<Prepared> entries_;

  // Of the current run.
  std::vector<Array> arrays_;
  std::vector<const Array*> inputs_;
  std::vector<Placement> placements_;
  alignas(kArrayAlignment) int32_t length_ = 0;
};

}  // namespace lissom::runtime
