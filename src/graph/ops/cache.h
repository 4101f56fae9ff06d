// The caches of a decoder, which outlive its runs.
#pragma once

#include "graph/op.h"

namespace lissom::graph {

// cache(fresh): the start of a storage that the caller keeps from run to run. The run writes
// `fresh`, if that is given, as the last rows along `axis`; the rows before them are there already.
// Fusion makes the storage an alloc, which is the output that has the cache's label.
struct Cache {
  static constexpr std::string_view name = "cache";
  std::string label;
  DType dtype = DType::F32;
  Shape shape;
  int64_t axis = 0;
  Dim capacity;               // The storage's size along the axis.
  DType stored = DType::F32;  // And its element type, to which the rows are rounded.
  void fields(Fields& f) {
    f("name", label), f("type", dtype), f("shape", shape), f("axis", axis);
    f("capacity", capacity), f("stored", stored);
  }
  Type infer(TypeContext& cx) const;
};

}  // namespace lissom::graph
