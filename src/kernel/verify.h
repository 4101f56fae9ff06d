// What verify() throws, for a parser that knows where each part of a kernel stands.
#pragma once

#include "base/error.h"

namespace lissom::kernel {

class RuleError : public Error {
 public:
  RuleError(const std::string& message, int where) : Error(message), part(where) {}

  // The parts are the signature, which is 0, the parameters, the launch settings as one, and then
  // each statement and each store of a block, in the order in which they are written.
  int part;
};

}  // namespace lissom::kernel
