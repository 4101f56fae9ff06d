#include "kernel/operand_checks.h"

#include <algorithm>

#include "base/words.h"

namespace lissom::kernel::checks {

void require_counts(Operands operands, size_t count, Immediates immediates, size_t numbers) {
  if (operands.size() != count || immediates.size() != numbers) {
    fail("takes {} and {}, got {} and {}", counted(count, "operand"), counted(numbers, "immediate"),
         operands.size(), immediates.size());
  }
}

void require_among(int immediate, const std::vector<int>& choices) {
  if (std::ranges::count(choices, immediate) == 0) {
    fail("takes one of {} as an immediate, got {}", choices, immediate);
  }
}

void require_type(const Expr& operand, Type type) {
  if (operand->kind == ExprKind::Address || operand.type() != type)
    fail("takes {}, got {}", type, operand.type());
}

DType require_shared(const Expr& operand) {
  if (operand->kind != ExprKind::Address || operand->buffer->scope != Scope::Shared) {
    fail("takes an address in a shared buffer");
  }
  return operand->buffer->dtype;
}

void require_mbarrier(const Expr& operand) {
  if (require_shared(operand) != DType::U64) fail("takes a u64 element as its mbarrier");
}

void require_writable(const BufferNode& buffer) {
  if (buffer.is_read_only()) fail("{} is only for reading", buffer.name);
}

Type no_arguments(Operands operands, Immediates immediates) {
  require_counts(operands, 0, immediates, 0);
  return kNothing;
}

Type wait_groups(Operands operands, Immediates immediates) {
  require_counts(operands, 0, immediates, 1);
  if (immediates[0] < 0) fail("cannot leave {} groups pending", immediates[0]);
  return kNothing;
}

Type mbarrier_alone(Operands operands, Immediates immediates) {
  require_counts(operands, 1, immediates, 0);
  require_mbarrier(operands[0]);
  return kNothing;
}

}  // namespace lissom::kernel::checks
