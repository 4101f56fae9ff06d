// What fusion decides about each value. Whatever is not stored is inlined into its readers.
#pragma once

#include "passes/fuse/kinds.h"

namespace lissom::passes::fusion {

struct Decision {
  // The caller, the host or a routine takes it: whole, row-major and in its own type.
  bool is_output = false;
  bool is_stored = false;

  // For an anchor and the values of its epilogue: that anchor. The last of them is stored.
  const Node* anchor = nullptr;

  // A stored concat has no kernel. Its operands are written straight into it, or else copied.
  bool is_assembled = false;
  const Node* concat = nullptr;  // The one that this value is written into,
  int concat_operand = 0;        // as this operand.

  // Whether it has one element for each row that is reduced, as a mean has.
  bool is_statistic = false;

  // For a statistic that follows from the sums of a matmul's rows: that matmul, in whose kernel it
  // is computed. If later kernels read it too, that kernel also writes it out.
  const Node* carrier = nullptr;
  bool is_carried_out = false;

  bool is_pinned = false;  // The user keeps its node in f32.

  // The storage of a stored value: row-major, but with this axis innermost.
  std::optional<int> minor_axis;
  DType dtype = DType::F32;
};

class Decisions {
 public:
  explicit Decisions(const graph::Function& function) : all_(function.nodes.size()) {}
  Decision& operator[](const Node& node) { return all_[node.position]; }
  Decision& operator[](Value value) { return all_[value.node->position]; }
  const Decision& operator[](const Node& node) const { return all_[node.position]; }
  const Decision& operator[](Value value) const { return all_[value.node->position]; }

  bool in_memory(Value value) const {
    return (*this)[value].is_stored || kind_of(*value.node) == Kind::Memory;
  }
  // The value whose storage holds this one: itself, or the outermost concat that it is part of.
  Value home(Value value) const {
    while (const Node* concat = (*this)[value].concat) value = concat->result();
    return value;
  }

 private:
  std::vector<Decision> all_;
};

Decisions choose_stored_values(const graph::Function& function, bool carries_moments);
void find_carriers(const graph::Function& function, Decisions& decisions);
Decisions store_everything(const graph::Function& function);
void choose_layouts(const graph::Function& function, Decisions& decisions);
void pin(const graph::Function& function, const std::vector<std::string>& names,
         Decisions& decisions);
void choose_storage_types(const graph::Function& function, DType precision, Decisions& decisions);

}  // namespace lissom::passes::fusion
