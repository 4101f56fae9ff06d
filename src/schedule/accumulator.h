// A reduction's running result, in registers.
#pragma once

#include "kernel/builder.h"

namespace lissom::schedule {

class Accumulator {
 public:
  Accumulator(kernel::Builder& build, kernel::Reducer reducer, kernel::Type type)
      : build_(build),
        reducer_(reducer),
        type_(type),
        total_(build.allocate("total", type.dtype, {type.lanes}, kernel::Scope::Local)) {
    build.store(total_, {0}, identity(reducer, type));
  }

  kernel::Expr value() const { return load(total_, {0}, type_.lanes); }
  void add(const kernel::Expr& term) const { set(combine(reducer_, value(), term)); }
  // For a sum. Factors of a half type are widened.
  void add_product(const kernel::Expr& a, const kernel::Expr& b) const {
    if (!is_float(type_.dtype)) return add(a * b);
    set(fma(cast(a, type_.dtype), cast(b, type_.dtype), value()));
  }
  void set(const kernel::Expr& total) const { build_.store(total_, {0}, total); }

 private:
  kernel::Builder& build_;
  kernel::Reducer reducer_;
  kernel::Type type_;
  kernel::Buffer total_;
};

}  // namespace lissom::schedule
