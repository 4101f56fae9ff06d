// What other operators need of strings.
#pragma once

#include "onnx/context.h"

namespace lissom::onnx {

// From strings to numbers or back. The numbers may be of any type but a narrow one.
Value cast_strings(Context& cx, Value x, DType to);

}  // namespace lissom::onnx
