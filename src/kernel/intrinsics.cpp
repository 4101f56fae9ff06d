#include "kernel/intrinsics.h"

#include <algorithm>

#include "kernel/operand_checks.h"
#include "kernel/tcgen05.h"
#include "kernel/tiles.h"
#include "kernel/tma.h"

namespace lissom::kernel {
namespace {

using namespace checks;  // NOLINT(google-build-using-namespace)

Type lane_exchange(Operands operands, Immediates immediates) {
  require_counts(operands, 1, immediates, std::clamp<size_t>(immediates.size(), 1, 2));
  if (immediates.size() == 2) require_among(immediates[1], {2, 4, 8, 16, 32});
  if (immediates[0] < 0 || immediates[0] > 31)
    fail("takes a lane from 0 to 31, got {}", immediates[0]);
  require_type(operands[0], operands[0].type());
  if (size_of(operands[0].type().dtype) < 4) fail("takes values of 32 or 64 bits");
  return operands[0].type();
}

void require_copy(const Expr& to, const Expr& from) {
  if (from->kind != ExprKind::Address || !from->buffer->is_read_only()) {
    fail("copies from an address in an input or a constant");
  }
  if (require_shared(to) != from->buffer->dtype) fail("copies between buffers of one type");
}

Type pin(Operands operands, Immediates immediates) {
  require_counts(operands, 1, immediates, 0);
  require_type(operands[0], kInt);
  return kInt;
}

// That many registers of a tensor core's factor.
Type fragment(DType dtype, int registers) {
  if (!is_half(dtype) && dtype != DType::F32 && !is_byte(dtype))
    fail("multiplies f16, bf16, f32, i8 or u8, got {}", dtype);
  return {dtype, registers * 4 / size_of(dtype)};
}

DType type_of_sums(DType a, DType b) {
  if (is_byte(a) && is_byte(b)) return DType::I32;
  if (a != b) fail("multiplies factors of one type, got {} and {}", a, b);
  return DType::F32;
}

Type mma(Operands operands, Immediates immediates) {
  require_counts(operands, 3, immediates, 0);
  const DType a = operands[0].type().dtype;
  const DType b = operands[1].type().dtype;
  require_type(operands[0], fragment(a, 4));
  require_type(operands[1], fragment(b, 2));
  require_type(operands[2], {type_of_sums(a, b), 4});
  return operands[2].type();
}

Type round_to_tf32(Operands operands, Immediates immediates) {
  require_counts(operands, 1, immediates, 0);
  require_type(operands[0], {DType::F32, operands[0].type().lanes});
  return operands[0].type();
}

void require_sums(const Expr& operand) {
  if (operand->kind != ExprKind::Address || operand->buffer->scope != Scope::Local ||
      (operand->buffer->dtype != DType::F32 && operand->buffer->dtype != DType::I32)) {
    fail("takes the address of sums in a local f32 or i32 buffer");
  }
}

Type warpgroup_mma(Operands operands, Immediates immediates) {
  require_counts(operands, 3, immediates, std::clamp<size_t>(immediates.size(), 3, 4));
  require_sums(operands[0]);
  const DType b = fragment(require_shared(operands[2]), 4).dtype;
  const bool is_shared = operands[1]->kind == ExprKind::Address;
  const DType a = is_shared ? require_shared(operands[1]) : operands[1].type().dtype;
  const DType sums = type_of_sums(a, b);
  if (!is_shared) require_type(operands[1], fragment(a, 4));
  if (operands[0]->buffer->dtype != sums) fail("adds products of {} to sums of {}", b, sums);
  const int step = is_byte(b) ? 16 : 8;
  if (immediates[0] < step || immediates[0] > 256 || immediates[0] % step != 0) {
    fail("takes {0} to 256 columns, in steps of {0}, got {1}", step, immediates[0]);
  }
  if (immediates.size() == 4) {
    require_among(immediates[3], {1});
    if (!is_half(b) || 2 * immediates[0] != immediates[2])
      fail("transposes only halves, whose columns fill the swizzle");
  }
  if (immediates[1] <= 0 || immediates[1] >= 1 << 18 || immediates[1] % 16 != 0) {
    fail("takes a stride that is a multiple of 16 bytes, below 256 KB, got {}", immediates[1]);
  }
  require_among(immediates[2], {0, 32, 64, 128});
  return kNothing;
}

Type warpgroup_wait(Operands operands, Immediates immediates) {
  std::ranges::for_each(operands, require_sums);
  return wait_groups({}, immediates);
}

Type set_registers(Operands operands, Immediates immediates) {
  require_counts(operands, 0, immediates, 1);
  if (immediates[0] < 24 || immediates[0] > 256 || immediates[0] % 8 != 0) {
    fail("takes 24 to 256 registers, in eights, got {}", immediates[0]);
  }
  return kNothing;
}

Type named_barrier(Operands operands, Immediates immediates) {
  require_counts(operands, 1, immediates, 1);
  require_type(operands[0], kInt);
  if (immediates[0] <= 0 || immediates[0] % 32 != 0) {
    fail("takes a number of threads that is a positive multiple of 32, got {}", immediates[0]);
  }
  return kNothing;
}

Type load_matrix(Operands operands, Immediates immediates) {
  require_counts(operands, 1, immediates, 2);
  const DType dtype = require_shared(operands[0]);
  require_among(immediates[0], {1, 2, 4});
  require_among(immediates[1], is_half(dtype) ? std::vector{0, 1} : std::vector{0});
  return fragment(dtype, immediates[0]);
}

Type copy_async(Operands operands, Immediates immediates) {
  require_counts(operands, 3, immediates, 1);
  require_copy(operands[0], operands[1]);
  require_type(operands[2], {DType::Bool});
  require_among(immediates[0], {0, 1});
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
  if (operands[0]->kind != ExprKind::Address || !operands[0]->buffer->is_read_only()) {
    fail("takes an address in an input or a constant");
  }
  require_type(operands[1], kInt);
  return kNothing;
}

Type store_remote(Operands operands, Immediates immediates) {
  require_counts(operands, 4, immediates, 0);
  const DType dtype = require_shared(operands[0]);
  if (dtype != DType::F32 && dtype != DType::I32) fail("stores into an f32 or i32 buffer");
  require_type(operands[1], {dtype, 4});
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

Type condition(Operands operands, Immediates immediates) {
  require_counts(operands, 0, immediates, 0);
  return {DType::Bool};
}

Type dot_lanes(Operands operands, Immediates immediates) {
  require_counts(operands, 3, immediates, 0);
  const int lanes = std::max(operands[2].type().lanes, 2);
  const bool has_pairs = operands[0].type().dtype == DType::I16;
  require_type(operands[0], has_pairs ? Type{DType::I16, 2 * lanes} : Type{DType::U8, 4 * lanes});
  require_type(operands[1], has_pairs ? Type{DType::I16, 2 * lanes} : Type{DType::I8, 4 * lanes});
  require_type(operands[2], {DType::I32, lanes});
  return operands[2].type();
}

// The first `tiles` immediates name different tiles, and the rest are flags.
template <size_t tiles, size_t flags = 0>
Type on_tiles(Operands operands, Immediates immediates) {
  require_counts(operands, 0, immediates, tiles + flags);
  for (const int tile : immediates.first(tiles)) {
    require_among(tile, {0, 1, 2, 3, 4, 5, 6, 7});
    if (std::ranges::count(immediates.first(tiles), tile) > 1) fail("takes tile {} twice", tile);
  }
  for (const int flag : immediates.subspan(tiles)) require_among(flag, {0, 1});
  return kNothing;
}

Type amx_load(Operands operands, Immediates immediates) {
  require_counts(operands, 2, immediates, 1);
  if (operands[0]->kind != ExprKind::Address) fail("takes an address");
  require_type(operands[1], {DType::I64});
  return on_tiles<1>({}, immediates);
}

Type amx_store(Operands operands, Immediates immediates) {
  amx_load(operands, immediates);
  require_writable(*operands[0]->buffer);
  return kNothing;
}

constexpr auto kCuda = DeviceKind::Cuda;

const std::vector<Intrinsic>& table() {
  static const std::vector<Intrinsic> intrinsics = {
      // Makes the run fail with an error that names this launch's node.
      {"report_bad_index", {}, 0, no_arguments},

      // (address)[level]: starts to bring a line into the cache of that level. The address may lie
      // outside its buffer.
      {"prefetch", DeviceKind::Cpu, 0, prefetch},
      // A bool. If it is true, this thread has just run the task before this one, and the shared
      // buffers are as that left them. It may be false at any time.
      {"follows_previous_task", DeviceKind::Cpu, 0, condition},

      // Every CPU runs the following, but slowly unless it has the instruction.
      //
      // (a: i16 x 2n, b: i16 x 2n, sum: i32 x n), or with VNNI (a: u8 x 4n, b: i8 x 4n, sum): adds
      // to each lane the products of its two or four elements. Nothing saturates.
      {"dot_lanes", DeviceKind::Cpu, 0, dot_lanes},
      // With AMX, a thread has the tiles 0 to 7, of 16 rows of 64 bytes. [tile]: clears it.
      {"amx_zero", DeviceKind::Cpu, 0, on_tiles<1>},
      // (address, stride: i64)[tile]: moves the rows, which start `stride` bytes apart.
      {"amx_load", DeviceKind::Cpu, 0, amx_load},
      {"amx_store", DeviceKind::Cpu, 0, amx_store},
      // [sum, a, b, a is signed, b is signed]: adds a[i, k] * b[k / 4, 4 * j + k % 4] to the i32
      // sum[i, j], for all k.
      {"amx_dot_bytes", DeviceKind::Cpu, 0, on_tiles<3, 2>},
      // [sum, a, b]: adds a[i, k] * b[k / 2, 2 * j + k % 2] to the f32 sum[i, j], for all k.
      {"amx_dot_bf16", DeviceKind::Cpu, 0, on_tiles<3>},

      // Waits for all threads of the block, and orders their accesses to shared memory.
      {"barrier", kCuda, 0, no_arguments},
      // (number: i32)[threads]: the same among that many threads, in whole warps, which all name
      // one of the barriers 1 to 15.
      {"named_barrier", kCuda, 0, named_barrier},
      // The same among the threads of a warp.
      {"warp_barrier", kCuda, 0, no_arguments},
      // (value)[mask]: the value of the thread whose lane in the warp is ours xor `mask`.
      {"shuffle_xor", kCuda, 0, lane_exchange},
      // (value)[lane] or [lane, width]: the value of the thread with that lane in the warp, or in
      // our group of `width` lanes.
      {"shuffle_from", kCuda, 0, lane_exchange},
      // Waits until the previous kernel has finished. Every block must run it, and before it
      // touches a parameter that is not Constant.
      {"wait_for_previous", kCuda, 90, no_arguments},
      // Lets the next kernel start.
      {"release_next", kCuda, 90, no_arguments},
      // (i32): the same value, but computed here. Without it the device's compiler moves index
      // arithmetic down to its first use, and so from before a wait to after it.
      {"pin", kCuda, 0, pin},

      // Tensor cores multiply f16, bf16, or f32 of which they ignore the last 13 bits, into f32;
      // and any mix of i8 and u8 into i32. The next two are run by all 32 threads of a warp
      // together. Below, a word is 4 bytes of neighbouring terms, r = lane / 4 and q = lane % 4.
      //
      // (a: 4 words, b: 2 words, sum: 4): this thread's part of Sum + A B, for 16 rows of A and
      // 8 columns of B with 8 words each. Word i of a is word q + 4 * (i / 2) of row
      // r + 8 * (i % 2), and of b is word q + 4 * i of column r. Element i of the sum and of the
      // result is [r + 8 * (i / 2), 2 * q + i % 2].
      {"mma", kCuda, 80, mma},
      // (shared address)[count, transposed]: loads 1, 2 or 4 matrices of 8 rows of 16 bytes. Lane
      // 8 * j + y gives the aligned address of row y of matrix j. Word j of the result is word q of
      // row r of matrix j, or of its transpose, which only halves have.
      {"load_matrix", kCuda, 80, load_matrix},
      // (f32 vector): the nearest values that tensor cores take whole.
      {"round_to_tf32", kCuda, 80, round_to_tf32},

      // Only sm_90 has warpgroups: four warps, from a multiple of four, that run these together.
      //
      // (local address, a, shared address)[columns, stride, swizzle]: starts Sum += A B, for 64
      // rows of A, 16 for each warp, and terms of 32 bytes. Each four of the sums, and `a` if it is
      // a value, are laid out as for mma. Byte x of B's column j lies
      // stride * (j / 8) + 16 * (j % 8) + 128 * (x / 16) + x % 16 bytes after its address. With a
      // swizzle of 32, 64 or 128 that is stride * (j / 8) + swizzle * (j % 8) + x, and then the
      // bits from 7 up of the place in a buffer aligned to 8 * swizzle are xored into those from 4
      // up that count within the swizzle. `a` may be an address too, of rows that lie likewise.
      // A fourth immediate of 1 says that B's halves are transposed: term k of column j then lies
      // at stride * (k / 8) + swizzle * (k % 8) + 2 * j before the xor. Load an `a` anew in each
      // turn of a loop: ptxas 13 may give its registers to others after their first use.
      {"warpgroup_mma", kCuda, 90, warpgroup_mma},
      // Comes after a thread has written sums or an `a`, and before the warpgroup_mma that reads
      // it.
      {"warpgroup_begin", kCuda, 90, no_arguments},
      // Makes a group of the warpgroup_mma that were started since the last.
      {"warpgroup_commit", kCuda, 90, no_arguments},
      // (local addresses...)[pending]: waits for all groups but the latest `pending`. Until then
      // nothing may write their factors. Sums may be read after a wait that names their buffer.
      {"warpgroup_wait", kCuda, 90, warpgroup_wait},
      // Shows warpgroup_mma what this thread's stores and finished copies put in shared memory,
      // once a barrier follows. Bulk copies need none.
      {"warpgroup_fence", kCuda, 90, no_arguments},
      // [count]: each thread of the warpgroup goes down or up to that many registers. The kernel
      // needs an occupancy, and each warpgroup's work must be one branch of an `if`.
      {"release_registers", kCuda, 90, set_registers},
      {"claim_registers", kCuda, 90, set_registers},

      // (shared address, parameter's address, wanted: bool)[cached]: starts to copy 16 aligned
      // bytes. If they are not wanted, it reads nothing and writes zeros. With `cached` they pass
      // through the first-level cache.
      {"copy_async", kCuda, 80, copy_async},
      // Makes a group, which may be empty, of the copies that this thread started since the last.
      {"commit_copies", kCuda, 80, no_arguments},
      // [pending]: waits for all of this thread's groups but the latest `pending`. Other threads
      // see the bytes after a barrier.
      {"wait_copies", kCuda, 80, wait_groups},

      // An mbarrier is the address of a u64 in shared memory. Its phase ends, and the next begins,
      // when all arrivals are in and as many bytes were delivered as they expected.
      //
      // (mbarrier)[arrivals]: begins phase 0.
      {"mbarrier_init", kCuda, 90, mbarrier_init},
      // Shows this thread's mbarrier_init to its bulk copies, and to the blocks of the cluster once
      // they have waited for this thread's cluster_arrive.
      {"mbarrier_fence", kCuda, 90, no_arguments},
      // (mbarrier): arrives. Those who wait for the phase come after this thread's accesses so far.
      {"mbarrier_arrive", kCuda, 90, mbarrier_alone},
      // (mbarrier, rank: i32): the same, at that mbarrier in a block of the cluster.
      {"mbarrier_arrive_remote", kCuda, 90, mbarrier_and_int},
      // (mbarrier): arrives once the copy_async that this thread has started are done.
      {"mbarrier_arrive_after_copies", kCuda, 90, mbarrier_alone},
      // (mbarrier, bytes: i32): arrives, and adds to the bytes that this phase expects.
      {"mbarrier_expect", kCuda, 90, mbarrier_and_int},
      // (mbarrier, parity: i32): waits while the number of the current phase has this parity. The
      // thread then sees the bytes that were delivered.
      {"mbarrier_wait", kCuda, 90, mbarrier_and_int},
      // (shared address, parameter's address, bytes: i32, mbarrier): starts a copy, whose bytes are
      // delivered to the mbarrier. Its size and both addresses are multiples of 16 bytes.
      {"bulk_copy", kCuda, 90, bulk_copy},
      // (parameter's address, bytes: i32): starts to bring such bytes into the second-level cache.
      // That changes no value, so it may come before the wait for the previous kernel.
      {"bulk_prefetch", kCuda, 90, bulk_prefetch},

      // A barrier over all threads of the cluster, in two halves. It orders no memory accesses.
      {"cluster_arrive", kCuda, 90, no_arguments},
      {"cluster_wait", kCuda, 90, no_arguments},
      // (shared address, value: 4 words, mbarrier, rank: i32): starts a store to that address in
      // the block of the cluster with grid[0] % cluster == rank, which may be this one. Its 16
      // aligned bytes are delivered to that block's mbarrier.
      {"store_remote", kCuda, 90, store_remote},
  };
  return intrinsics;
}

}  // namespace

const Intrinsic* find_intrinsic(std::string_view name) {
  for (const auto family :
       {std::span(table()), tma_intrinsics(), tcgen05_intrinsics(), tile_intrinsics()}) {
    const auto found = std::ranges::find(family, name, &Intrinsic::name);
    if (found != family.end()) return &*found;
  }
  return nullptr;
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
