// Writes one kernel: the block that computes a value from those that are in memory.
#pragma once

#include <map>

#include "graph/builder.h"
#include "passes/fuse/decisions.h"

namespace lissom::passes::fusion {

// Where a value's elements are. `storage` belongs to the function that is being built.
struct Place {
  Value storage;
  Shape shape;
  Shape strides;
  Dim offset;
};

// What the kernels so far have written, by the values of the function that is being fused.
struct Memory {
  std::unordered_map<Value, Place> places;
  // Copies of an anchor's operands, for those that it could not use where they were.
  std::map<std::pair<const Node*, int>, Place> staged;
};

class BlockWriter {
 public:
  BlockWriter(graph::Builder& build, const Decisions& decisions, const Memory& memory,
              DType precision);

  // Adds a kernel that writes `value` to `target`, and a call of it. The value is computed, unless
  // it is in memory already. The kernel of a matmul can write statistics of its rows as well.
  void write(Value value, const Place& target, graph::Kernels& kernels,
             std::span<const std::pair<Value, Place>> statistics = {}) &&;

 private:
  class Reader;
  using Element = std::pair<Value, Shape>;
  struct Before {
    bool operator()(const Element& a, const Element& b) const;
  };

  void map_epilogue(Value value, const Shape& at);
  kernel::Expr read(Value value, const Shape& at);
  kernel::Expr read_place(const Place& place, const Shape& at);
  kernel::Expr read_constant(const Node& node, Shape at);
  kernel::Buffer parameter(const Place& place, kernel::Scope scope);

  graph::Builder& build_;
  const Decisions& decisions_;
  const Memory& memory_;
  DType precision_;

  kernel::Kernel kernel_;
  std::vector<Value> arguments_;
  std::string origin_;
  Dim minor_index_;  // The axis that vectors are likely to lie along.
  int indices_ = 0;
  // For each value of the epilogue: its index that the anchor's element at the block's goes to.
  std::unordered_map<Value, Shape> epilogue_;
  std::map<Element, kernel::Expr, Before> elements_;
  std::unordered_map<const Place*, kernel::Buffer> buffers_;
  std::map<std::pair<const Node*, int>, Place> constants_;
};

}  // namespace lissom::passes::fusion
