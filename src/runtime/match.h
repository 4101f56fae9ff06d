// Holds a value against a type, as match_cast does.
#pragma once

#include <functional>

#include "runtime/object.h"
#include "runtime/program.h"

namespace lissom::runtime {

// Calls `bind` for each of the symbols, which are sizes of the type, before it asks `value_of` for
// any size. Throws an Error if the value is not of the type.
void match(const Object& value, const Port& type, const Shape& symbols,
           const std::function<void(const Dim& symbol, int64_t size)>& bind,
           const std::function<int64_t(const Dim& size)>& value_of);

}  // namespace lissom::runtime
