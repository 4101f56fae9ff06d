// A mistake of the user's and a bug of ours are different types.
#pragma once

#include <stdexcept>
#include <string_view>

#include "base/str.h"

namespace lissom {

// Something is wrong with a file, an option, an input or the machine.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Lissom broke one of its own rules.
class InternalError : public std::logic_error {
 public:
  using std::logic_error::logic_error;
};

template <class... Args>
[[noreturn]] void fail(std::string_view pattern, const Args&... args) {
  throw Error(str(pattern, args...));
}

template <class... Args>
[[noreturn]] void bug(std::string_view pattern, const Args&... args) {
  throw InternalError("internal error: " + str(pattern, args...));
}

// An assertion that stays in release builds.
template <class... Args>
void ensure(bool condition, std::string_view pattern, const Args&... args) {
  if (!condition) bug(pattern, args...);
}

// Runs `work`, and puts "<where>: " before the message of an Error that it throws.
template <class Work>
decltype(auto) with_context(std::string_view where, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail("{}: {}", where, error.what());
  }
}

}  // namespace lissom
