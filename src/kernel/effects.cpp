#include "kernel/effects.h"

#include <algorithm>

#include "kernel/walk.h"

namespace lissom::kernel {
namespace {

bool any_effect(const Kernel& kernel, const std::function<bool(const Expr&)>& holds) {
  bool found = false;
  for_each_statement(kernel.body, [&](const Statement& statement) {
    const auto* effect = statement.as<Do>();
    found |= effect != nullptr && holds(effect->call);
  });
  return found;
}

bool writes_elsewhere(const Expr& call) {
  if (call->name != "ptx") return false;
  std::vector<Expr> addresses = call->operands;
  std::erase_if(addresses, [](const Expr& operand) { return operand->kind != ExprKind::Address; });
  return addresses.empty() || std::ranges::any_of(addresses, [](const Expr& address) {
           return address->buffer->is_read_only();
         });
}

}  // namespace

bool is_pure(const Kernel& kernel) { return !any_effect(kernel, writes_elsewhere); }

bool runs_intrinsic(const Kernel& kernel, std::string_view name) {
  return any_effect(kernel, [&](const Expr& call) { return call->name == name; });
}

}  // namespace lissom::kernel
