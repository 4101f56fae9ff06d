// Operations in which an element depends on too many others for a block to say it at a fair cost.
// They take their operands whole, and scheduling gives each its own kernels.
#pragma once

#include "graph/op.h"

namespace lissom::graph {

// The running Sum, Product, Min or Max along an axis, of numbers that are not of a half type.
struct Scan {
  static constexpr std::string_view name = "scan";
  kernel::Reducer reducer = kernel::Reducer::Sum;
  int64_t axis = 0;
  bool is_exclusive = false;  // An element takes no part in its own result.
  bool is_reversed = false;
  bool of_logarithms = false;  // With Sum: the operand and the result are the terms' logarithms.
  void fields(Fields& f) {
    f("reducer", reducer), f("axis", axis), f("exclusive", is_exclusive);
    f("reversed", is_reversed), f("logarithms", of_logarithms);
  }
  Type infer(TypeContext& cx) const;
};

// The i64 indices of the first `count` elements along an axis, once they are in order. Equal ones
// keep their order, and NaN is the largest number. The operand is not of a half type.
struct Sort {
  static constexpr std::string_view name = "sort";
  int64_t axis = 0;
  Dim count;
  bool is_descending = false;
  void fields(Fields& f) { f("axis", axis), f("count", count), f("descending", is_descending); }
  Type infer(TypeContext& cx) const;
};

// scatter(x, places, updates): x after each update, in row-major order, has gone to its place.
// Places count through the first `axes` axes of x, and those outside them are passed over. The
// updates have the shape of the places, and then the other axes of x.
struct Scatter {
  static constexpr std::string_view name = "scatter";
  int64_t axes = 1;
  bool reduces = false;  // Or else an update replaces what is there.
  kernel::Reducer reducer = kernel::Reducer::Sum;
  bool is_distinct = false;  // A promise that no place gets two updates.
  void fields(Fields& f) {
    f("axes", axes), f("reduces", reduces), f("reducer", reducer), f("distinct", is_distinct);
  }
  Type infer(TypeContext& cx) const;
};

bool is_routine(const Op& op);

}  // namespace lissom::graph
