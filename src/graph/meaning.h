// One operation's meaning on its own, as an expression over buffers.
#pragma once

#include <span>

#include "graph/op.h"

namespace lissom::graph {

struct Meaning {
  std::vector<kernel::Buffer> operands;  // Row-major.
  Shape axes;                            // An index for each of the result's axes.
  kernel::Expr element;                  // At those indices; null if there is no such meaning.
};

Meaning meaning_of(const Op& op, std::span<const Type> operands, const Type& result);

}  // namespace lissom::graph
