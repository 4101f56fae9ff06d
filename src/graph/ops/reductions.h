// Reductions over axes and over sliding windows.
#pragma once

#include "graph/op.h"

namespace lissom::graph {

// Sum, Product, Min or Max over sorted axes, which stay with size 1.
struct Reduce {
  static constexpr std::string_view name = "reduce";
  kernel::Reducer reducer = kernel::Reducer::Sum;
  std::vector<int64_t> axes;
  void fields(Fields& f) { f("reducer", reducer), f("axes", axes); }
  Type infer(TypeContext& cx) const;
  kernel::Expr element(Operands& in, const Shape& at) const;
};

// How a window moves over the axes that follow batch and channel.
struct Window {
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  Shape before;  // Padding.
  Shape after;
  void fields(Fields& f) {
    f("strides", strides), f("dilations", dilations), f("before", before), f("after", after);
  }

  // The shape of x, with the number of the window's places along each axis that it moves over.
  Shape infer(TypeContext& cx, const Type& x, const Shape& size) const;

  // Where in x the window of the result's element `at` has its element `offsets`.
  struct Tap {
    Shape place;
    Dim inside;  // The condition that this is not padding.
  };
  Tap tap(const Shape& x, const Shape& at, const Shape& offsets) const;
};

// Reduces windows of x[batch, channel, ...]. Padding takes no part.
struct Pool {
  static constexpr std::string_view name = "pool";
  kernel::Reducer reducer = kernel::Reducer::Max;
  std::vector<int64_t> size;
  Window window;
  void fields(Fields& f) { f("reducer", reducer), f("size", size), window.fields(f); }
  Type infer(TypeContext& cx) const;
  kernel::Expr element(Operands& in, const Shape& at) const;
};

}  // namespace lissom::graph
