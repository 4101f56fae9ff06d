#include "kernel/intrinsics.h"

#include <algorithm>

#include "base/error.h"

namespace lissom::kernel {
namespace {

using Operands = std::span<const Expr>;
using Immediates = std::span<const int>;

constexpr Type kNothing = {DType::Bool, 0};
constexpr Type kInt = {DType::I32};

void require_counts(Operands operands, size_t count, Immediates immediates, size_t numbers) {
  if (operands.size() != count || immediates.size() != numbers) {
    fail("takes {} operands and {} immediates, got {} and {}", count, numbers, operands.size(),
         immediates.size());
  }
}

Type no_arguments(Operands operands, Immediates immediates) {
  require_counts(operands, 0, immediates, 0);
  return kNothing;
}

Type lane_exchange(Operands operands, Immediates immediates) {
  require_counts(operands, 1, immediates, 1);
  if (size_of(operands[0].type().dtype) < 4) fail("takes values of 32 or 64 bits");
  return operands[0].type();
}

void require_type(const Expr& operand, Type type) {
  if (operand->kind == ExprKind::Address || operand.type() != type)
    fail("takes {}, got {}", type, operand.type());
}

// Gives the element type of the buffer.
DType require_shared(const Expr& operand) {
  if (operand->kind != ExprKind::Address || operand->buffer->scope != Scope::Shared) {
    fail("takes an address in a shared buffer");
  }
  return operand->buffer->dtype;
}

void require_copy(const Expr& to, const Expr& from) {
  if (from->kind != ExprKind::Address ||
      (from->buffer->scope != Scope::Input && from->buffer->scope != Scope::Constant)) {
    fail("copies from an address in an input or a constant");
  }
  if (require_shared(to) != from->buffer->dtype) fail("copies between buffers of one type");
}

void require_mbarrier(const Expr& operand) {
  if (require_shared(operand) != DType::U64) fail("takes a u64 element as its mbarrier");
}

void require_among(int immediate, const std::vector<int>& choices) {
  if (std::ranges::count(choices, immediate) == 0) {
    fail("takes one of {} as an immediate, got {}", choices, immediate);
  }
}

Type pin(Operands operands, Immediates immediates) {
  require_counts(operands, 1, immediates, 0);
  require_type(operands[0], kInt);
  return kInt;
}

Type mma(Operands operands, Immediates immediates) {
  require_counts(operands, 3, immediates, 0);
  const DType half = operands[0].type().dtype;
  if (!is_half(half)) fail("multiplies f16 or bf16, got {}", half);
  require_type(operands[0], {half, 8});
  require_type(operands[1], {half, 4});
  require_type(operands[2], {DType::F32, 4});
  return operands[2].type();
}

Type warpgroup_mma(Operands operands, Immediates immediates) {
  require_counts(operands, 3, immediates, 1);
  const DType half = require_shared(operands[1]);
  if (!is_half(half)) fail("multiplies f16 or bf16, got {}", half);
  require_type(operands[0], {half, std::max(1, operands[0].type().lanes / 8) * 8});
  require_type(operands[2], {DType::F32, std::clamp(operands[2].type().lanes / 4, 1, 32) * 4});
  if (immediates[0] <= 0 || immediates[0] % 8 != 0) {
    fail("takes a stride that is a positive multiple of 8, got {}", immediates[0]);
  }
  return operands[2].type();
}

Type load_matrix(Operands operands, Immediates immediates) {
  require_counts(operands, 1, immediates, 2);
  const DType half = require_shared(operands[0]);
  if (!is_half(half)) fail("loads f16 or bf16, got {}", half);
  require_among(immediates[0], {1, 2, 4});
  require_among(immediates[1], {0, 1});
  return {half, 2 * immediates[0]};
}

Type copy_async(Operands operands, Immediates immediates) {
  require_counts(operands, 3, immediates, 1);
  require_copy(operands[0], operands[1]);
  require_type(operands[2], {DType::Bool});
  require_among(immediates[0], {0, 1});
  return kNothing;
}

Type wait_copies(Operands operands, Immediates immediates) {
  require_counts(operands, 0, immediates, 1);
  if (immediates[0] < 0) fail("cannot leave {} groups pending", immediates[0]);
  return kNothing;
}

Type mbarrier_init(Operands operands, Immediates immediates) {
  require_counts(operands, 1, immediates, 1);
  require_mbarrier(operands[0]);
  if (immediates[0] < 1) fail("takes a positive number of arrivals, got {}", immediates[0]);
  return kNothing;
}

Type mbarrier_and_int(Operands operands, Immediates immediates) {
  require_counts(operands, 2, immediates, 0);
  require_mbarrier(operands[0]);
  require_type(operands[1], kInt);
  return kNothing;
}

Type bulk_copy(Operands operands, Immediates immediates) {
  require_counts(operands, 4, immediates, 0);
  require_copy(operands[0], operands[1]);
  require_type(operands[2], kInt);
  require_mbarrier(operands[3]);
  return kNothing;
}

Type bulk_prefetch(Operands operands, Immediates immediates) {
  require_counts(operands, 2, immediates, 0);
  if (operands[0]->kind != ExprKind::Address || operands[0]->buffer->scope != Scope::Constant) {
    fail("takes an address in a constant");
  }
  require_type(operands[1], kInt);
  return kNothing;
}

Type store_remote(Operands operands, Immediates immediates) {
  require_counts(operands, 4, immediates, 0);
  if (require_shared(operands[0]) != DType::F32) fail("stores into an f32 buffer");
  require_type(operands[1], {DType::F32, 4});
  require_mbarrier(operands[2]);
  require_type(operands[3], kInt);
  return kNothing;
}

Type prefetch(Operands operands, Immediates immediates) {
  require_counts(operands, 1, immediates, 1);
  if (operands[0]->kind != ExprKind::Address) fail("takes an address");
  require_among(immediates[0], {1, 2});
  return kNothing;
}

constexpr auto kCuda = DeviceKind::Cuda;

const std::vector<Intrinsic>& table() {
  static const std::vector<Intrinsic> intrinsics = {
      // Makes the run fail with an error that names this launch's node.
      {"report_bad_index", {}, 0, true, no_arguments},

      // (address)[level]: starts to bring a line into the cache of that level. The address may lie
      // outside its buffer.
      {"prefetch", DeviceKind::Cpu, 0, true, prefetch},

      // Waits for all threads of the block, and orders their accesses to shared memory.
      {"barrier", kCuda, 0, true, no_arguments},
      // (value)[mask]: the value of the thread whose lane in the warp is ours xor `mask`.
      {"shuffle_xor", kCuda, 0, true, lane_exchange},
      // (value)[lane]: the value of the thread with that lane in the warp.
      {"shuffle_from", kCuda, 0, true, lane_exchange},
      // Waits until the previous kernel has finished. Every block must run it, and before it
      // touches a parameter that is not Constant.
      {"wait_for_previous", kCuda, 90, true, no_arguments},
      // Lets the next kernel start.
      {"release_next", kCuda, 90, true, no_arguments},
      // (i32): the same value, but computed here. Without it the device's compiler moves index
      // arithmetic down to its first use, and so from before a wait to after it.
      {"pin", kCuda, 0, true, pin},

      // The next two are run by all 32 threads of a warp together. Below, r = lane / 4 and
      // c = 2 * (lane % 4).
      //
      // (a: half x 8, b: half x 4, sum: f32x4): this thread's part of Sum + A B, for A[16, 16] and
      // B[16, 8]. Element i of a is A[r + 8 * (i / 2 % 2), c + i % 2 + 8 * (i / 4)], of b is
      // B[c + i % 2 + 8 * (i / 2), r], and of the sum and the result is [r + 8 * (i / 2), c + i %
      // 2].
      {"mma", kCuda, 80, true, mma},
      // (shared address)[count, transposed]: loads 1, 2 or 4 matrices M[8, 8] of halves. Lane
      // 8 * j + y gives the address of row y of matrix j, aligned to 16 bytes. Element 2 * j + i of
      // the result is Mj[r, c + i], or Mj[c + i, r] if transposed.
      {"load_matrix", kCuda, 80, true, load_matrix},
      // (a: half x 8s, shared address, sum: f32 x 4n)[stride]: Sum + A B, for each warp's own
      // A[16, 16s] and B[16s, 8n]. Each eight of a and each four of the sum are laid out as for
      // mma.
      // B[k, j] lies 64 * (k / 8) + k % 8 + stride * (j / 8) + 8 * (j % 8) elements after the
      // address,
      // which is aligned to 16 bytes. Four warps, from a multiple of four, run it together with the
      // same address. Only sm_90 has it.
      {"warpgroup_mma", kCuda, 90, true, warpgroup_mma},
      // Shows warpgroup_mma what this thread's stores and finished copies put in shared memory,
      // once
      // a barrier follows. Bulk copies need none.
      {"warpgroup_fence", kCuda, 90, true, no_arguments},

      // (shared address, parameter's address, wanted: bool)[cached]: starts to copy 16 aligned
      // bytes. If they are not wanted, it reads nothing and writes zeros. With `cached` they pass
      // through the first-level cache.
      {"copy_async", kCuda, 80, true, copy_async},
      // Makes a group, which may be empty, of the copies that this thread started since the last.
      {"commit_copies", kCuda, 80, true, no_arguments},
      // [pending]: waits for all of this thread's groups but the latest `pending`. Other threads
      // see the bytes after a barrier.
      {"wait_copies", kCuda, 80, true, wait_copies},

      // An mbarrier is the address of a u64 in shared memory. Its phase ends, and the next begins,
      // when all arrivals are in and as many bytes were delivered as they expected.
      //
      // (mbarrier)[arrivals]: begins phase 0.
      {"mbarrier_init", kCuda, 90, true, mbarrier_init},
      // Shows this thread's mbarrier_init to its bulk copies, and to the blocks of the cluster once
      // they have waited for this thread's cluster_arrive.
      {"mbarrier_fence", kCuda, 90, true, no_arguments},
      // (mbarrier, bytes: i32): arrives, and adds to the bytes that this phase expects.
      {"mbarrier_expect", kCuda, 90, true, mbarrier_and_int},
      // (mbarrier, parity: i32): waits while the number of the current phase has this parity. The
      // thread then sees the bytes that were delivered.
      {"mbarrier_wait", kCuda, 90, true, mbarrier_and_int},
      // (shared address, parameter's address, bytes: i32, mbarrier): starts a copy, whose bytes are
      // delivered to the mbarrier. Its size and both addresses are multiples of 16 bytes.
      {"bulk_copy", kCuda, 90, true, bulk_copy},
      // (constant's address, bytes: i32): starts to bring such bytes into the second-level cache.
      {"bulk_prefetch", kCuda, 90, true, bulk_prefetch},

      // A barrier over all threads of the cluster, in two halves. It orders no memory accesses.
      {"cluster_arrive", kCuda, 90, true, no_arguments},
      {"cluster_wait", kCuda, 90, true, no_arguments},
      // (shared address, value: f32x4, mbarrier, rank: i32): starts a store to that address in the
      // block of the cluster with grid[0] % cluster == rank, which may be this one. Its 16 aligned
      // bytes are delivered to that block's mbarrier.
      {"store_remote", kCuda, 90, true, store_remote},
  };
  return intrinsics;
}

}  // namespace

const Intrinsic* find_intrinsic(std::string_view name) {
  const auto found = std::ranges::find(table(), name, &Intrinsic::name);
  return found == table().end() ? nullptr : &*found;
}

Expr intrinsic(std::string_view name, std::vector<Expr> operands, std::vector<int> immediates) {
  const Intrinsic* entry = find_intrinsic(name);
  if (entry == nullptr) fail("there is no intrinsic named {}", name);
  const Type type = with_context(name, [&] { return entry->check(operands, immediates); });
  return Expr({.kind = ExprKind::Intrinsic,
               .type = type,
               .operands = std::move(operands),
               .name = std::string(name),
               .picks = std::move(immediates)});
}

}  // namespace lissom::kernel
