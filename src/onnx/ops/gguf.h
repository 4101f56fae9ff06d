// The block formats in which GGUF files hold quantised weights.
#pragma once

#include "onnx/context.h"

namespace lissom::onnx {

// The f32 tensor that a vector of bytes stands for, in a format such as "gguf:q4_0".
Formula decode_gguf(Context& cx, Value bytes, std::string_view format, const Shape& shape);

}  // namespace lissom::onnx
