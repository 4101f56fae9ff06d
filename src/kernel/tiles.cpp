#include "kernel/tiles.h"

#include <algorithm>
#include <array>

#include "dim/analysis.h"
#include "kernel/operand_checks.h"

namespace lissom::kernel {
namespace {

using namespace checks;  // NOLINT(google-build-using-namespace)
constexpr int kLongestSide = 4096;

// Only a parameter's tile may reach past its edges.
const BufferNode& check_tile(const Expr& operand, const std::vector<int>& shape) {
  if (operand->kind != ExprKind::Address) fail("takes the address at which each tile starts");
  const BufferNode& buffer = *operand->buffer;
  if (buffer.scope == Scope::Local) fail("threads cannot share the local buffer {}", buffer.name);
  if (buffer.shape.size() < shape.size()) fail("{} has no tile of {}", buffer.name, shape);
  const size_t first = buffer.shape.size() - shape.size();
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] < 1 || shape[i] > kLongestSide) {
      fail("the sides of a tile are from 1 to {}, got {}", kLongestSide, shape);
    }
    const Dim& start = operand->dims[first + i];
    const Dim& size = buffer.shape[first + i];
    if (buffer.scope == Scope::Tensor && shape.size() != 2)
      fail("{} has only tiles of two sides", buffer.name);
    if (buffer.scope == Scope::Fragment && (first != 0 || start != 0 || size != shape[i])) {
      fail("takes the fragment {} whole, and its shape is {}", buffer.name, buffer.shape);
    }
    if (!buffer.is_parameter() && (prove_less(start, 0) || prove_less(size, start + shape[i]))) {
      fail("a tile of {} at {} does not fit {}, which is {}", shape, operand->dims, buffer.name,
           buffer.shape);
    }
  }
  return buffer;
}

bool is_mbarrier(const Expr& operand) {
  return operand->kind == ExprKind::Address && operand->buffer->scope == Scope::Shared &&
         operand->buffer->dtype == DType::U64;
}

Type copy(Operands operands, Immediates sides) {
  if (sides.empty() || sides.size() > 2 || operands.size() < 2 || operands.size() > 3) {
    fail("takes one or two sides, two addresses and perhaps an mbarrier");
  }
  const BufferNode& to = check_tile(operands[0], {sides.begin(), sides.end()});
  const BufferNode& from = check_tile(operands[1], {sides.begin(), sides.end()});
  require_writable(to);
  if (to.scope == Scope::Tensor) fail("only gemm writes to tensor memory");
  if (from.scope == Scope::Tensor && to.scope == Scope::Fragment) {
    fail("copies tensor memory to a shared buffer or an output, not to a fragment");
  }
  if (operands.size() == 2) return kNothing;
  if (!is_mbarrier(operands[2])) fail("takes a shared u64 as its mbarrier");
  if (to.scope != Scope::Shared || !from.is_read_only() || to.dtype != from.dtype) {
    fail("with an mbarrier, copies from an input or a constant to a shared buffer of its type");
  }
  return kNothing;
}

Type gemm(Operands operands, Immediates sides) {
  if (sides.size() != 3 || operands.size() < 3) fail("takes m, n and k, and three addresses");
  const BufferNode& c = check_tile(operands[0], {sides[0], sides[1]});
  const BufferNode& a = check_tile(operands[1], {sides[0], sides[2]});
  const BufferNode& b = check_tile(operands[2], {sides[1], sides[2]});
  if (c.scope < Scope::Fragment) fail("sums into a fragment or into tensor memory, not {}", c.name);
  if (a.scope > Scope::Shared || b.scope > Scope::Shared) {
    fail("takes its factors from shared buffers or from parameters");
  }
  if (a.dtype != b.dtype || compute_type(a.dtype) != DType::F32) {
    fail("multiplies f16, bf16 or f32 by the same, got {} and {}", a.dtype, b.dtype);
  }
  Operands rest = operands.subspan(3);
  if (!rest.empty() && rest[0].type() == Type{DType::Bool}) rest = rest.subspan(1);
  if (rest.size() != (c.scope == Scope::Tensor ? 1 : 0) ||
      (!rest.empty() && !is_mbarrier(rest[0]))) {
    fail("after its tiles takes perhaps a bool, and for tensor memory an mbarrier");
  }
  return kNothing;
}

Type reduce(Operands operands, Immediates sides) {
  if (sides.size() != 2 || operands.size() != 2) fail("takes two sides and two addresses");
  const BufferNode& to = check_tile(operands[0], {sides[0]});
  const BufferNode& from = check_tile(operands[1], {sides[0], sides[1]});
  require_writable(to);
  if (to.scope > Scope::Shared) fail("writes to an output or to a shared buffer");
  if (from.scope == Scope::Tensor)
    fail("cannot read tensor memory; copy it to a shared buffer first");
  if (compute_type(from.dtype) != DType::F32) fail("takes f16, bf16 or f32, got {}", from.dtype);
  return kNothing;
}

constexpr std::array<Intrinsic, 3> kTable = {{
    // (to, from)[sides]: copies, and casts. Outside a parameter it reads zeros and writes nothing.
    // (to, from, mbarrier)[sides] only starts the copy, which counts as one arrival when it is
    // over.
    {"copy", {}, 0, copy},
    // (c, a, b)[m, n, k]: c[i, j] += the sum of a[i, l] * b[j, l]. If a bool follows and is false,
    // c starts from zero. For tensor memory an mbarrier comes last, which works as for copy.
    {"gemm", {}, 0, gemm},
    // (to, from)[rows, columns]: to[i] = the reduction of from[i, j].
    {"reduce", {}, 0, reduce},
}};

}  // namespace

std::span<const Intrinsic> tile_intrinsics() { return kTable; }

bool is_tile_operation(std::string_view intrinsic) {
  return std::ranges::count(kTable, intrinsic, &Intrinsic::name) > 0;
}

Expr reduce_tile(Reducer reducer, std::vector<Expr> operands, std::vector<int> shape) {
  if (reducer >= Reducer::Dot) fail("reduce takes sum, product, min or max, not {}", reducer);
  ExprNode call = *intrinsic("reduce", std::move(operands), std::move(shape));
  call.reducer = reducer;
  return Expr(std::move(call));
}

}  // namespace lissom::kernel
