// A part of the graph that another library runs.
#pragma once

#include "graph/op.h"

namespace lissom::graph {

// Means what its body does, which takes plain tensors and has no operation of the host's. Our own
// kernels run the body whenever the library cannot.
//
// Passes leave it alone as they do the host's operations, but it ends no stretch of launches.
struct Offload {
  static constexpr std::string_view name = "offload";
  static constexpr bool on_host = true;
  std::string library;
  Tensor built{DType::U8, {0}};    // What its back end made of the body.
  std::vector<std::string> names;  // For the library: of the operands, the results and the sizes.
  Shape sizes;                     // What the library is told beside the operands' shapes.
  // For each profile in turn, a number for each axis of each operand, and then for each of the
  // sizes. They are empty if the library takes any shapes.
  std::vector<int64_t> min;
  std::vector<int64_t> opt;
  std::vector<int64_t> max;
  DType stored = DType::F32;  // What fusion must store its f32 operands and results in.
  Regions body;

  void fields(Fields& f) {
    f("library", library), f("built", built), f("names", names), f("sizes", sizes);
    f("min", min), f("opt", opt), f("max", max), f("stored", stored), f("body", body);
  }
  std::vector<Type> infer(TypeContext& cx) const;

  DType stored_type(DType dtype) const { return dtype == DType::F32 ? stored : dtype; }
};

}  // namespace lissom::graph
