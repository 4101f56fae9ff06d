// Loads and stores that touch only the elements that they are asked to.
#pragma once

#include "emit/llvm/code.h"

namespace lissom::emit::llvm {

struct Access {
  Value base;
  Value step;         // The address is so many elements after `base`,
  int64_t most_step;  // and that is 0 to this many, whatever the guard.
  kernel::Type type;
  int alignment;
  Value guard;                // One bit.
  Value count;                // How many of the first lanes take part.
  bool is_read_only = false;  // Nothing writes this memory while the kernel runs.
  bool is_harmless = false;   // Reading all lanes cannot fault, whatever the guard and the count.
};

Value load(const Code& code, const Access& access);
void store(const Code& code, const Access& access, Value value);

// The type that holds a value of `dtype` in memory.
inline DType stored_type(DType dtype) { return dtype == DType::Bool ? DType::U8 : dtype; }

}  // namespace lissom::emit::llvm
