// A kernel that waits for the previous one has time to spare before, and none after. So the
// addresses and guards of its first loads, and the constants among those loads, are written before
// the wait. They keep their names, which the statements then find.
#include <algorithm>
#include <array>

#include "emit/source/dims.h"
#include "emit/source/writer.h"
#include "kernel/walk.h"

namespace lissom::emit::source {
namespace {

using kernel::ExprKind;

// What comes after any other intrinsic is not urgent, and would hold registers for long.
bool takes_no_time(std::string_view intrinsic) {
  constexpr std::array<std::string_view, 4> kQuick = {"release_next", "pin", "copy_async",
                                                      "commit_copies"};
  return std::ranges::count(kQuick, intrinsic) > 0;
}

}  // namespace

// Both give whether to look further. `certain` says that the code is in the wait's own body.
bool Writer::look_ahead(std::span<const kernel::Statement> next, bool certain) {
  for (const kernel::Statement& statement : next) {
    bool further = true;
    if (const auto* loop = statement.as<kernel::For>()) {
      if (!loop->unrolled) return false;
      unrolled_.insert(loop->index.name());
      further = look_ahead(loop->body, false);
      unrolled_.erase(loop->index.name());
    } else if (const auto* branch = statement.as<kernel::If>()) {
      further = look_ahead(branch->then, false);
    } else if (const kernel::Expr root = expression_of(statement)) {
      further = look_ahead(root, certain);
      const auto* bind = statement.as<kernel::Bind>();
      // The name of a symbol in a nested body may mean another after it.
      if (bind != nullptr && certain && root->kind == ExprKind::Size &&
          is_known(text_, root->dims[0])) {
        write(*bind);
      }
    }
    if (!further) return false;
  }
  return true;
}

bool Writer::look_ahead(const kernel::Expr& root, bool certain) {
  for (const kernel::Expr& node : kernel::post_order({&root, 1})) {
    if (node->kind == ExprKind::Intrinsic && !takes_no_time(node->name)) return false;
    if (!node->buffer || node->buffer->scope == kernel::Scope::Local) continue;
    const Dim offset = kernel::offset_in(node->buffer, node->dims);
    if (const Dim varying = split_offset(offset).first; is_known(text_, varying)) {
      prepare(node->buffer, varying);
    }
    if (node->kind != ExprKind::Load || !is_known(text_, node->guard)) continue;
    if (node->guard != 1) condition(text_, node->guard);
    if (certain && node->buffer->scope == kernel::Scope::Constant && is_known(text_, offset))
      value(node);
  }
  return true;
}

}  // namespace lissom::emit::source
