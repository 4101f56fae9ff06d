// The intrinsics that multiply narrow numbers. A processor that lacks one gets its plain meaning.
#pragma once

#include "emit/llvm/code.h"
#include "kernel/kernel.h"
#include "kernel/target.h"

namespace lissom::emit::llvm {

class Products {
 public:
  Products(const Code& code, const kernel::Target& target) : code_(code), target_(target) {}

  // These go around all of a kernel's code. If it uses tiles, they set them up, and then give the
  // thread back the configuration that it had.
  void enter(const kernel::Kernel& kernel);
  void leave() const;

  // The cast of f32 lanes to bf16 in one instruction, or null. That takes denormals for zero, as
  // tiles do, so only their kernels get it.
  Value to_bf16(Value value, kernel::Type from) const;

  static bool has(std::string_view intrinsic);
  Value call(const kernel::Expr& node, const std::vector<Value>& operands) const;

 private:
  Value dot_lanes(kernel::Type a, kernel::Type b, const std::vector<Value>& operands) const;
  Value plain_dot_lanes(kernel::Type a, kernel::Type b, const std::vector<Value>& operands) const;
  Value tile_instruction(const kernel::Expr& node, std::vector<Value> operands) const;
  void plain_tile_dot(const kernel::Expr& node) const;
  void plain_tile_move(const kernel::Expr& node, const std::vector<Value>& operands) const;
  Value tile_row(int tile, Value row) const;
  Value load(Value address, kernel::Type type) const;
  Value instruction(std::string_view name, std::vector<Value> arguments) const;

  const Code& code_;
  const kernel::Target& target_;
  Value callers_configuration_ = nullptr;
  Value plain_tiles_ = nullptr;  // Memory that stands for the tile registers.
};

}  // namespace lissom::emit::llvm
