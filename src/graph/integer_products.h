// Products of codes less their zero points. Only the codes themselves are multiplied, by
//
//   sum (a - za)(b - zb) = sum a b - za sum b - zb sum (a - za)
//
// where sums of weights are constants, and terms with a zero point of 0 are left out.
#pragma once

#include "graph/builder.h"
#include "graph/ops/contractions.h"

namespace lissom::graph {

struct Codes {
  Value values;  // u8 or i8.
  Value zero;    // Of the same type, or null for 0. It broadcasts, but not to a summed axis.
};

// As compose.h's matmul.
Value integer_matmul(Builder& build, Codes a, Codes b);

// The image has one zero point, which also fills its padding.
Value integer_conv(Builder& build, const Conv& conv, Codes image, Codes filters);

}  // namespace lissom::graph
