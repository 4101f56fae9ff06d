#include "schedule/cpu/narrow/filled.h"

#include <algorithm>

#include "kernel/walk.h"

namespace lissom::schedule::cpu {

std::optional<FilledAccess> as_filled_access(const kernel::Expr& factor) {
  if (const std::optional<Access> access = as_access(factor)) return FilledAccess{*access};
  if (factor->kind != kernel::ExprKind::Choose) return std::nullopt;
  const kernel::Expr& fill = factor->operands[1];
  std::optional<Access> access = as_access(factor->operands[0]);
  if (!access || access->condition != 1 ||
      std::ranges::any_of(free_symbols(fill), &Dim::is_index)) {
    return std::nullopt;
  }
  access->condition = factor->dims[0];
  return FilledAccess{*access, fill};
}

}  // namespace lissom::schedule::cpu
