// The lane-wise functions in a C-like language.
#pragma once

#include "emit/source/value.h"

namespace lissom::emit::source {

// Whether f32 division and square roots are correctly rounded, or only within about 2 ulp.
enum class Rounding : uint8_t { Exact, Approximate };

Value apply(Text& text, const kernel::ExprNode& node, const std::vector<Value>& operands,
            Rounding rounding);

}  // namespace lissom::emit::source
