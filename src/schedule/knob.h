#pragma once

#include <cstdlib>

namespace lissom::schedule {

// Overrides a constant of the decoding templates while they are being fitted to a machine.
inline int knob(const char* name, int otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::atoi(value) : otherwise;
}

}  // namespace lissom::schedule
