// Kernels. A block says what to compute; loops say how.
#pragma once

#include <variant>

#include "dim/analysis.h"
#include "dim/work.h"
#include "kernel/expr.h"

namespace lissom::kernel {

struct Statement;
using Body = std::vector<Statement>;

// Writes buffer[indices], and the elements after it for a vector. `guard` and `count` are as for
// a load. The value has the buffer's element type.
struct Store {
  Buffer buffer;
  Shape indices;
  Expr value;
  Dim guard = 1;
  Dim count = 1;
};

// Does the scalar stores for all values of the indices `axes`, in any order. No element is
// written twice, and none that is written is read, but for an inout one at its own index. Among
// loops it is a tile operation, whose points the threads share out.
struct Block {
  Shape axes;
  std::vector<Store> stores;
};

// Names a value for the rest of the body.
struct Let {
  Expr variable;
  Expr value;
};

// Gives a symbol the value of a scalar integer or bool for the rest of the body. The symbol's
// range is a promise that must hold wherever something that was computed from it takes effect.
struct Bind {
  Dim symbol;
  Expr value;
};

// Declares an uninitialised Shared or Local buffer for the rest of the body.
struct Allocate {
  Buffer buffer;
};

// Runs the body for each value of `index`, from 0 up to its extent.
struct For {
  Dim index;
  bool unrolled = false;  // Only for constant extents.
  Body body;
};

struct If {
  Dim condition;
  Body then;
  Body otherwise;
};

// Runs an intrinsic for its effect.
struct Do {
  Expr call;
};

struct Statement : std::variant<Store, Block, Let, Bind, Allocate, For, If, Do> {
  using variant::variant;
  template <class T>
  const T* as() const {
    return std::get_if<T>(this);
  }
  template <class Visitor>
  decltype(auto) visit(Visitor&& visitor) const {
    return std::visit(std::forward<Visitor>(visitor), static_cast<const variant&>(*this));
  }

  std::string place;  // As the kernel's.
};

// The body is one Block before scheduling, with no grid or threads, and has none after.
//
// Loops run once for each value of the indices in `grid` (at most three; the first varies
// fastest), which are a GPU's blocks or a CPU's tasks, and on a GPU for each value of `thread`.
struct Kernel {
  std::string name;
  std::vector<Buffer> parameters;
  Shape sizes;  // Symbols whose values the caller passes.
  Shape grid;
  Dim thread = 0;     // An index of constant extent, or 0 on a CPU.
  int cluster = 1;    // Blocks in a cluster, along grid[0].
  int occupancy = 0;  // Blocks that must fit a multiprocessor, which caps registers; 0 for no cap.
  int reserved_shared = 0;  // Least shared bytes to launch with, which spreads blocks out.
  Body body;
  Work work;  // Of the block that these loops were made from. The text form leaves it out.
  // Where it was read from, for messages: "m.lir:3:8". Empty for one that the compiler made.
  std::string place;

  const Block* block() const {
    return body.size() == 1 && grid.empty() && thread == 0 ? body[0].as<Block>() : nullptr;
  }
};

// Each of the kernel's sizes with the value at its position.
Bindings bind_sizes(const Kernel& kernel, const Shape& values);

// Where each Shared buffer starts, in bytes. No two overlap.
struct SharedLayout {
  std::vector<std::pair<Buffer, Dim>> offsets;
  Dim bytes;  // In all, and at least the kernel's reserved_shared.
};
SharedLayout shared_layout(const Kernel& kernel);

// Throws an Error that names the kernel and the first rule that it breaks.
void verify(const Kernel& kernel);

}  // namespace lissom::kernel
