// A program's kernels, which the device's driver compiles from source.
//
// The macro KERNEL names a kernel's function. For each address it takes a buffer and an i64 offset
// in bytes, and before them an image if that is a texture. Then come an i32 for each size, the
// buffer of the status, the i32 to store there on a bad index, and its shared memory.
//
// With SPILLS defined, a texture is in its buffer unless the offset is negative. That costs a
// branch at each access, so it is compiled only once a texture has been too large for an image.
#pragma once

#include <array>
#include <vector>

#include "runtime/load_options.h"
#include "runtime/opencl/gpu.h"
#include "runtime/program.h"

namespace lissom::runtime::opencl {

// Compiles source, or loads what the cache has of it for this device and driver.
Owned<cl_program> build(const Gpu& gpu, const std::string& source, const LoadOptions& options);

// Threads share it.
class Kernels {
 public:
  Kernels(const Gpu& gpu, const Program& program, const LoadOptions& options);

  // A kernel holds its arguments, so each queue makes its own.
  Owned<cl_kernel> make_kernel(int number, bool spills) const;

 private:
  std::vector<Owned<cl_program>> build_all(std::string_view heading) const;

  const Gpu& gpu_;
  const Program& program_;
  LoadOptions options_;
  std::vector<Owned<cl_program>> batches_;
  mutable std::mutex mutex_;
  mutable std::vector<Owned<cl_program>> spilling_batches_;
};

}  // namespace lissom::runtime::opencl
