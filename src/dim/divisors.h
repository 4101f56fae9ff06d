// A division by zero has an unspecified value, which the prover may be wrong about. So what people
// write is checked for one.
#pragma once

#include "dim/dim.h"

namespace lissom {

// What the sizes divide by and may be zero, each once, and before any divisor that holds it.
Shape doubtful_divisors(std::span<const Dim> sizes);

}  // namespace lissom
