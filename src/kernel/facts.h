// Proves that indices lie inside their axes, given the conditions under which they are used.
#pragma once

#include "dim/dim.h"

namespace lissom::kernel {

class Facts {
 public:
  // None of the conditions is zero.
  explicit Facts(const Shape& conditions);

  // True only if 0 <= index < size, and the index divides by nothing that may be zero.
  bool is_inside(const Dim& index, const Dim& size) const;

 private:
  void learn(const Dim& condition);
  void learn(const AtomNode& comparison, bool holds);
  void learn_positive(const Dim& value);
  bool is_nonnegative(const Dim& value) const;
  bool is_less(const Dim& a, const Dim& b) const;

  Shape nonnegative_;
};

}  // namespace lissom::kernel
