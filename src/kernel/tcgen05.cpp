#include "kernel/tcgen05.h"

#include <array>

#include "kernel/operand_checks.h"

namespace lissom::kernel {
namespace {

using namespace checks;  // NOLINT(google-build-using-namespace)

void require_columns(Operands operands, Immediates immediates) {
  require_counts(operands, 1, immediates, 1);
  require_among(immediates[0], {32, 64, 128, 256, 512});
}

Type allocate(Operands operands, Immediates immediates) {
  require_columns(operands, immediates);
  if (require_shared(operands[0]) != DType::I32) fail("writes an address to a shared i32");
  return kNothing;
}

Type release(Operands operands, Immediates immediates) {
  require_columns(operands, immediates);
  require_type(operands[0], kInt);
  return kNothing;
}

Type multiply(Operands operands, Immediates immediates) {
  require_counts(operands, 4, immediates, 1);
  require_type(operands[0], kInt);
  const DType dtype = require_shared(operands[1]);
  const int swizzle = operands[1]->buffer->swizzle;
  if (!is_half(dtype) || require_shared(operands[2]) != dtype || swizzle == 0 ||
      operands[2]->buffer->swizzle != swizzle) {
    fail("multiplies f16 or bf16 by the same, in buffers of one swizzle");
  }
  require_type(operands[3], {DType::Bool});
  if (immediates[0] < 16 || immediates[0] > 256 || immediates[0] % 16 != 0) {
    fail("takes 16 to 256 columns, in sixteens, got {}", immediates[0]);
  }
  return kNothing;
}

Type load_sums(Operands operands, Immediates immediates) {
  require_counts(operands, 1, immediates, 1);
  require_type(operands[0], kInt);
  require_among(immediates[0], {1, 2, 4, 8, 16, 32, 64, 128});
  return {DType::F32, immediates[0]};
}

constexpr std::array<Intrinsic, 6> kTable = {{
    // (shared address of an i32)[columns]: a whole warp takes that many columns, and puts their
    // address there.
    {"tcgen05_allocate", DeviceKind::Cuda, 100, allocate},
    // (i32)[columns]: the same warp gives them back, as it must. The block allocates no more.
    {"tcgen05_free", DeviceKind::Cuda, 100, release},
    // (sums: i32, shared address, shared address, adds: bool)[columns]: one thread starts
    // Sums = A B, plus the sums if `adds`, for 128 rows of A, that many of B's transpose, and 16
    // terms. Each factor starts at a multiple of 8 rows.
    {"tcgen05_mma", DeviceKind::Cuda, 100, multiply},
    // (mbarrier): arrives once the tcgen05_mma that this thread has started are done.
    {"tcgen05_commit", DeviceKind::Cuda, 100, mbarrier_alone},
    // (i32)[count]: a whole warp reads 32 rows from the address on, that many columns for each
    // thread. Warp w can read only from row 32 * (w % 4).
    {"tcgen05_load", DeviceKind::Cuda, 100, load_sums},
    // Stands between these and a barrier or an mbarrier that is to order them, on either side.
    {"tcgen05_fence", DeviceKind::Cuda, 100, no_arguments},
}};

}  // namespace

std::span<const Intrinsic> tcgen05_intrinsics() { return kTable; }

}  // namespace lissom::kernel
