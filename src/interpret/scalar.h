// What the kernel level's functions and casts do to one number.
#pragma once

#include <cstddef>
#include <span>

#include "kernel/expr.h"

namespace lissom::interpret {

// A value whose type is known from elsewhere. A float is in `real`, already rounded to its type;
// anything else is in `integer`, extended as its type's sign says.
struct Scalar {
  double real = 0;
  int64_t integer = 0;
};

// Rounds, or wraps, to the type.
Scalar from_real(DType dtype, double value);
Scalar from_integer(DType dtype, int64_t value);

// Of a Constant.
Scalar value_of(const kernel::ExprNode& constant);

Scalar load(DType dtype, const std::byte* from);
void store(DType dtype, Scalar value, std::byte* to);

Scalar cast(Scalar value, DType from, DType to);
// `dtype` is the type of the last operand.
Scalar apply(kernel::Function function, DType dtype, std::span<const Scalar> operands);
// One step of Sum, Product, Min or Max.
Scalar combine(kernel::Reducer reducer, DType dtype, Scalar a, Scalar b);

}  // namespace lissom::interpret
