// A kernel as instructions for warps, with its variables and symbols resolved to registers.
#pragma once

#include <unordered_map>

#include "interpret/simulate/machine.h"
#include "kernel/kernel.h"

namespace lissom::interpret::simulator {

inline constexpr int kChunk = 16;  // The bytes of a copy, or of a row of a matrix.

// The registers of a value's lanes.
using Registers = std::vector<int>;

// An element of a parameter or a Shared buffer.
struct Place {
  int memory;  // In a block's memories.
  int offset;  // A register.

  Access access(const Warp& warp, int thread, int64_t count, int alignment) const {
    return {warp.block->memories[memory], warp.registers[offset][thread].integer, count, alignment};
  }
};

// The first registers hold the kernel's sizes, then the position in the grid, then the thread.
class Program {
 public:
  explicit Program(const kernel::Kernel& kernel);

  const std::vector<Instruction>& instructions() const { return instructions_; }
  int register_count() const { return register_count_; }

  // These add instructions, and say where their results will be.
  Registers value(const kernel::Expr& expr);
  Place place(const kernel::Buffer& buffer, const Shape& indices);
  Place place(const kernel::Expr& address) { return place(address->buffer, address->dims); }
  Registers new_registers(int count);
  // Gives a function from a thread to the register of the first element.
  std::function<int(const Warp&, int)> local_elements(const kernel::Buffer& buffer,
                                                      const Shape& indices, int count);

  void add_wait(Instruction is_over) { instructions_.push_back(std::move(is_over)); }
  template <class Action>
  void add(Action action) {
    add_wait([action = std::move(action)](Warp& warp) {
      action(warp);
      return true;
    });
  }

 private:
  int integer(const Dim& dim);
  int factor(const Atom& atom);
  int fill(Scalar scalar);
  Registers apply(const kernel::ExprNode& node);
  Registers cast(const kernel::ExprNode& node);
  Registers bitcast(const kernel::ExprNode& node);
  Registers load(const kernel::ExprNode& node);

  void translate(const kernel::Body& body);
  void translate(const kernel::Store& store);
  void translate(const kernel::Block& block);
  void translate(const kernel::Let& let);
  void translate(const kernel::Bind& bind);
  void translate(const kernel::Allocate& allocate);
  void translate(const kernel::For& loop);
  void translate(const kernel::If& branch);
  void translate(const kernel::Do& action);
  // Runs what `fill_body` adds in the threads that `choose` leaves active, if there are any.
  void masked(std::function<Mask(const Warp&)> choose, const std::function<void()>& fill_body);

  std::vector<Instruction> instructions_;
  int register_count_ = 0;
  std::unordered_map<std::string, int> symbols_;
  std::unordered_map<Dim, int> computed_;  // In the bodies that are open.
  std::unordered_map<std::string, Registers> variables_;
  std::unordered_map<kernel::Buffer, int> memories_;
  std::unordered_map<kernel::Buffer, int> locals_;  // Their first registers.
};

// Adds an action that all 32 threads must run together.
template <class Action>
void add_collective(Program& program, const kernel::ExprNode& call, Action action) {
  program.add([name = call.name, action = std::move(action)](Warp& warp) {
    if (warp.active != ~Mask{0})
      warp.fault(std::countr_zero(warp.active), "runs {} in part of a warp", name);
    action(warp);
  });
}

// Adds an action for each active thread.
template <class Action>
Registers add_each(Program& program, Action action) {
  program.add([action = std::move(action)](Warp& warp) {
    for_each_thread(warp.active, [&](int thread) { action(warp, thread); });
  });
  return {};
}

// In mbarriers.cpp.
Block& block_of_rank(const Warp& warp, int thread, int64_t rank);
// The mbarrier at that place in `block`, which the warp must know to be initialised.
Mbarrier& mbarrier(const Warp& warp, int thread, Block& block, Place at);
// Writes to shared memory, and counts the bytes on the mbarrier.
std::byte* deliver(Warp& warp, int thread, const Access& to, Mbarrier& counter);
Registers mbarrier_init(Program& program, const kernel::ExprNode& call);
Registers mbarrier_arrive(Program& program, const kernel::ExprNode& call);
Registers mbarrier_wait(Program& program, const kernel::ExprNode& call);
Registers bulk_copy(Program& program, const kernel::ExprNode& call);
Registers bulk_prefetch(Program& program, const kernel::ExprNode& call);
Registers store_remote(Program& program, const kernel::ExprNode& call);

// In tma.cpp and tcgen05.cpp.
Registers tma_load(Program& program, const kernel::ExprNode& call);
Registers tma_store(Program& program, const kernel::ExprNode& call);
Registers tma_wait(Program& program, const kernel::ExprNode& call);
Registers tcgen05_allocate(Program& program, const kernel::ExprNode& call);
Registers tcgen05_free(Program& program, const kernel::ExprNode& call);
Registers tcgen05_mma(Program& program, const kernel::ExprNode& call);
Registers tcgen05_load(Program& program, const kernel::ExprNode& call);

// In tensor_cores.cpp.
Registers mma(Program& program, const kernel::ExprNode& call);
Registers round_to_tf32(Program& program, const kernel::ExprNode& call);
Registers load_matrix(Program& program, const kernel::ExprNode& call);
Registers warpgroup_mma(Program& program, const kernel::ExprNode& call);
Registers warpgroup_commit(Program& program, const kernel::ExprNode& call);
Registers warpgroup_wait(Program& program, const kernel::ExprNode& call);

// In intrinsics.cpp.
Registers translate_intrinsic(Program& program, const kernel::ExprNode& call);

}  // namespace lissom::interpret::simulator
