// Exported decoders, as they are when a state holds their caches.
#pragma once

#include "onnx/model.h"

namespace lissom::onnx {

// The input by which a merged export chooses between a run with a past and one without.
inline constexpr const char* kBranchInput = "use_cache_branch";

// A further input of GroupQueryAttention, [batch, past and new tokens], that is 0 for padding. The
// node then appends its rows to the past, rather than to each sequence's own tokens.
inline constexpr int kTokenMaskInput = 17;

// Leaves one branch of a merged export, and gives each GroupQueryAttention the model's mask. Throws
// an Error if there is no mask for it.
Model with_state(Model model, bool has_past);

}  // namespace lissom::onnx
