// Writes a kernel's loops in the order in which they run.
#pragma once

#include <functional>
#include <unordered_set>

#include "kernel/kernel.h"

namespace lissom::kernel {

// A name passed here is a hint: it is made unique within the kernel.
class Builder {
 public:
  Builder(std::string name, Shape sizes);

  Buffer parameter(BufferNode buffer);
  // Adds an axis to the grid, and gives the position along it.
  Dim grid_index(std::string_view name, const Dim& extent);
  Dim thread_index(int threads);
  // For the launch settings.
  Kernel& kernel() { return kernel_; }

  // A row-major buffer, aligned to 64 bytes unless told otherwise.
  Buffer allocate(std::string_view name, DType dtype, Shape shape, Scope scope, int alignment = 64);
  // A Shared one whose rows have 32, 64 or 128 bytes, in the order that TMA and tensor cores know.
  Buffer allocate_swizzled(std::string_view name, DType dtype, Shape shape);

  // Computes a value here. Constants and variables are returned as they are.
  Expr let(std::string_view name, const Expr& value);
  // Computes an integer here, which hides its form from later simplification, factors included.
  Dim bind(std::string_view name, const Dim& value);
  // The same, with the promise that it lies in [0, extent) wherever it takes effect.
  Dim bind_index(std::string_view name, const Dim& value, const Dim& extent);
  // Turns a scalar integer or bool into a symbol.
  Dim bind(std::string_view name, const Expr& value, Range range);
  Dim bind_index(std::string_view name, const Expr& value, const Dim& extent);

  void store(const Buffer& buffer, Shape indices, const Expr& value, const Dim& guard = 1,
             const std::optional<Dim>& count = {});
  // Runs an intrinsic for its effect.
  void run(const Expr& call);
  void run(std::string_view name, std::vector<Expr> operands = {},
           std::vector<int> immediates = {});

  using LoopBody = std::function<void(const Dim& index)>;
  // A loop of constant extent 0 or 1 leaves no For behind.
  void loop(std::string_view name, const Dim& extent, const LoopBody& body);
  void unrolled(std::string_view name, int64_t extent, const LoopBody& body);
  // A constant condition leaves no If behind.
  void when(const Dim& condition, const std::function<void()>& then,
            const std::function<void()>& otherwise = {});

  std::string unique_name(std::string_view hint);
  Kernel finish() &&;

 private:
  Body nested(const std::function<void()>& fill);
  void add_loop(std::string_view name, const Dim& extent, bool unroll, const LoopBody& body);

  Kernel kernel_;
  Body body_;  // The innermost open one.
  std::unordered_set<std::string> names_;
  int next_suffix_ = 1;
};

}  // namespace lissom::kernel
