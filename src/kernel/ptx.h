// Inline PTX, which is for hand-written kernels only.
#pragma once

#include "kernel/expr.h"

namespace lissom::kernel {

// The intrinsic "ptx". In `code`, %0 is the result if there is one, and the following numbers are
// the operands. A value of several registers is spelled as a list in braces.
Expr inline_ptx(std::string code, std::vector<Expr> operands, std::optional<Type> result);

// The code with spell(N) in place of each %N, and spell(-1) in place of every other %.
std::string fill_in_ptx(std::string_view code, const std::function<std::string(int)>& spell);

}  // namespace lissom::kernel
