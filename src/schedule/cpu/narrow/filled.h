// The image of a convolution whose padding need not be zeros.
#pragma once

#include "schedule/contraction.h"

namespace lissom::schedule::cpu {

struct FilledAccess : Access {
  kernel::Expr fill;  // The factor where the condition fails, the same everywhere; null for zero.
};
std::optional<FilledAccess> as_filled_access(const kernel::Expr& factor);

}  // namespace lissom::schedule::cpu
