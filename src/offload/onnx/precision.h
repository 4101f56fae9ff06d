// A strongly typed network computes in the types that it is written in, so a lower precision must
// be spelled out.
#pragma once

#include "offload/backend.h"

namespace lissom::offload {

// With attention as matmuls around a softmax. For a half precision, the factors of contractions are
// cast to it, and what follows from them stays in it up to a reduction or a function that needs the
// range of f32. Inputs and outputs keep their types.
graph::Function spell_out(const graph::Function& region, const Settings& settings);

}  // namespace lissom::offload
