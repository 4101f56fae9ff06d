// What the tables of intrinsics check their arguments with. Each check throws an Error.
#pragma once

#include "base/error.h"
#include "kernel/expr.h"

namespace lissom::kernel::checks {

using Operands = std::span<const Expr>;
using Immediates = std::span<const int>;

inline constexpr Type kNothing = {DType::Bool, 0};
inline constexpr Type kInt = {DType::I32};

void require_counts(Operands operands, size_t count, Immediates immediates, size_t numbers);
void require_among(int immediate, const std::vector<int>& choices);
void require_type(const Expr& operand, Type type);
// Gives the element type of the buffer.
DType require_shared(const Expr& operand);
void require_mbarrier(const Expr& operand);
void require_writable(const BufferNode& buffer);

// Whole checks that several intrinsics have.
Type no_arguments(Operands operands, Immediates immediates);
Type wait_groups(Operands operands, Immediates immediates);
Type mbarrier_alone(Operands operands, Immediates immediates);

}  // namespace lissom::kernel::checks
