// Lane-wise functions and conversions.
#pragma once

#include "emit/llvm/code.h"

namespace lissom::emit::llvm {

// `type` is that of the last operand. Transcendental functions call the C library lane by lane.
Value apply(const Code& code, kernel::Function function, kernel::Type type,
            const std::vector<Value>& operands);

Value cast(const Code& code, Value value, kernel::Type from, DType to);

}  // namespace lissom::emit::llvm
