// Symbolic integers as 64-bit arithmetic.
#pragma once

#include <unordered_map>

#include "emit/llvm/code.h"

namespace lissom::emit::llvm {

// A symbol's range holds only where its value takes effect, so nothing computed here may trap or
// be undefined for values outside it.
class Dims {
 public:
  explicit Dims(const Code& code) : code_(code), scopes_(1) {}

  // Runs `body`, and then forgets what it bound and computed.
  void nested(const std::function<void()>& body);
  void bind(const Dim& symbol, Value value);

  Value value(const Dim& dim);
  // As one bit.
  Value condition(const Dim& dim);
  // Steps from `base` by the terms of `offset` from the outermost in, so that loops can hoist the
  // first steps and the instruction can absorb the constant.
  Value address(Value base, DType element, const Dim& offset);

 private:
  struct Part {
    Value value;
    int depth;  // Of the innermost scope that it depends on; -1 for a constant.
  };

  // The sum of the terms at each depth, outermost first, and then the constant.
  std::vector<Part> summands(const Dim& dim);
  Part sum(const Dim& dim);
  Part product(const Term& term);
  Part atom(const Atom& atom);
  Value divide(const AtomNode& atom, Value left, Value right);

  const Code& code_;
  std::vector<std::unordered_map<Dim, Part>> scopes_;
};

}  // namespace lissom::emit::llvm
