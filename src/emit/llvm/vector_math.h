// Transcendental functions of f32 vectors, spelled in plain arithmetic.
#pragma once

#include "kernel/expr.h"

namespace lissom::emit::llvm {

// Exp, Exp2, Sigmoid, Tanh or Erf of an f32 value; null for any other function or type.
//
// The first three are within 4 ulp and the last two within 7. All are right for infinities and
// NaN. Exp and Exp2 give zero in place of a subnormal result, which is slow on some processors.
kernel::Expr expand(kernel::Function function, const kernel::Expr& x);

}  // namespace lissom::emit::llvm
