// What is left after fusion: storage, views of it, and kernels that write into them.
#pragma once

#include "graph/graph.h"

namespace lissom::graph {

// Uninitialised row-major storage, aligned to kStorageAlignment as inputs and constants are.
struct Alloc {
  static constexpr std::string_view name = "alloc";
  DType dtype = DType::F32;
  Shape shape;
  Placement device;
  MemoryScope scope = MemoryScope::Buffer;
  void fields(Fields& f) {
    f("type", dtype), f("shape", shape), f("device", device), f("scope", scope);
  }
  Type infer(TypeContext& cx) const;
};

// In bytes. The runtime copies a caller's array that is aligned to less.
inline constexpr int kStorageAlignment = 16;

// Part of an Alloc, without a copy. The offset and the strides count elements.
struct View {
  static constexpr std::string_view name = "view";
  Shape shape;
  Shape strides;
  Dim offset;
  void fields(Fields& f) { f("shape", shape), f("strides", strides), f("offset", offset); }
  Type infer(TypeContext& cx) const;
};

// Runs one of the module's kernels. Each operand is an Input, a Constant, an Alloc or a View, for
// the parameter at that position, which sees a Constant's elements in row-major order. `sizes`
// are the values of the kernel's. Calls run in the order in which they stand.
struct Call {
  static constexpr std::string_view name = "call";
  std::string kernel;
  Shape sizes;
  void fields(Fields& f) { f("kernel", kernel), f("sizes", sizes); }
  std::vector<Type> infer(TypeContext& cx) const;
};

// The value itself, or what it is a View of.
Value storage_of(Value value);
// By kernel, in regions too.
std::map<std::string, int> count_calls(const Function& function);

}  // namespace lissom::graph
