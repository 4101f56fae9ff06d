// Operands and results whose rows lie evenly apart, so that TMA can copy boxes of them.
#pragma once

#include "schedule/gpu/tensor_core/worker.h"

namespace lissom::schedule::tensor_core {

// A parameter with the contraction's rows. Some neighbouring columns of it are accessed.
struct Matrix {
  kernel::Buffer parameter;
  Dim rows;
  int64_t columns = 0;
  int64_t stride = 0;
  int64_t first_column = 0;

  explicit operator bool() const { return parameter != nullptr; }
  // As a parameter of the loops.
  kernel::Buffer declare(Loops& loops) const {
    return loops.reshaped(parameter, {rows, columns}, {stride, 1});
  }
};

// Any of them may be missing.
struct Matrices {
  Matrices(const Contraction& contraction, const Access& access);

  Matrix factor;
  Matrix result;
  size_t result_store = 0;  // Its position among the contraction's.
  // An operand of the epilogue that has the result's type, and the node that loads it.
  Matrix residual;
  kernel::Expr residual_load;
};

}  // namespace lissom::schedule::tensor_core
