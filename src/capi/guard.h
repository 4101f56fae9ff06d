// The border of the C API: no exception passes it, and what comes in is checked.
#pragma once

#include <lissom/lissom.h>

#include <string_view>

#include "base/error.h"

namespace lissom::capi {

// The exception being handled, as an error.
lissom_error* current_error() noexcept;

template <class Work>
lissom_error* guard(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

template <class T>
T* required(T* argument, std::string_view name) {
  if (argument == nullptr) fail("the argument \"{}\" is null", name);
  return argument;
}

// A struct of the caller's, which may come from a later header and so be longer than ours. When
// a struct grows, its first size must still be taken, and new members must start at or beyond that:
// earlier callers leave garbage in the padding.
template <class T>
T& sized(T* argument, std::string_view name) {
  if (required(argument, name)->struct_size < sizeof(T)) {
    fail("{}->struct_size is {}, but must be at least {}", name, argument->struct_size, sizeof(T));
  }
  return *argument;
}

inline void require_index(size_t index, size_t count, std::string_view what) {
  if (index >= count) fail("there is no {} number {}, of {}", what, index, count);
}

}  // namespace lissom::capi
