#include "kernel/purity.h"

#include <algorithm>

#include "kernel/walk.h"

namespace lissom::kernel {
namespace {

bool writes_elsewhere(const Expr& call) {
  if (call->name != "ptx") return false;
  std::vector<Expr> addresses = call->operands;
  std::erase_if(addresses, [](const Expr& operand) { return operand->kind != ExprKind::Address; });
  return addresses.empty() || std::ranges::any_of(addresses, [](const Expr& address) {
           const Scope scope = address->buffer->scope;
           return scope == Scope::Input || scope == Scope::Constant;
         });
}

}  // namespace

bool is_pure(const Kernel& kernel) {
  bool pure = true;
  for_each_statement(kernel.body, [&](const Statement& statement) {
    const auto* effect = statement.as<Do>();
    pure &= effect == nullptr || !writes_elsewhere(effect->call);
  });
  return pure;
}

}  // namespace lissom::kernel
