#include "kernel/intrinsics.h"

#include <algorithm>

#include "base/error.h"

namespace lissom::kernel {
namespace {

using Operands = std::span<const Expr>;
using Immediates = std::span<const int>;

constexpr Type kNothing = {DType::Bool, 0};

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

constexpr auto kCuda = DeviceKind::Cuda;

const std::vector<Intrinsic>& table() {
  static const std::vector<Intrinsic> intrinsics = {
      // Makes the run fail with an error that names this launch's node.
      {"report_bad_index", {}, 0, true, no_arguments},

      // Waits for all threads of the block, and orders their accesses to shared memory.
      {"barrier", kCuda, 0, true, no_arguments},
      // (value)[mask]: the value of the thread whose lane in the warp is ours xor `mask`.
      {"shuffle_xor", kCuda, 0, true, lane_exchange},
      // Waits until the previous kernel has finished. Every block must run it, and before it
      // touches a parameter that is not Constant.
      {"wait_for_previous", kCuda, 90, true, no_arguments},
      // Lets the next kernel start.
      {"release_next", kCuda, 90, true, no_arguments},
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
