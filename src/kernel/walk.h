// Looking through expressions and rebuilding them.
#pragma once

#include <functional>

#include "dim/analysis.h"
#include "kernel/kernel.h"

namespace lissom::kernel {

// Each distinct node under the roots, operands before their users.
std::vector<Expr> post_order(std::span<const Expr> roots);
std::vector<Expr> post_order(const Block& block);

// The symbols that the value depends on, apart from those that it binds itself.
std::vector<Dim> free_symbols(const Expr& value);
bool depends_on(const Expr& value, const Dim& symbol);

// Calls `visit` for each statement, nested ones too, in order.
void for_each_statement(const Body& body, const std::function<void(const Statement&)>& visit);

// Changes to make while copying. Any of them may be left empty. Shared nodes stay shared.
struct Rewrite {
  std::function<Dim(const Dim&)> dim;  // Also sees the symbols that loops and reductions declare.
  std::function<Buffer(const Buffer&)> buffer;
  std::function<Expr(const Expr&)> expr;  // Sees a node after its operands have been rewritten.
};
Expr rewrite(const Expr& value, const Rewrite& changes);
Body rewrite(const Body& body, const Rewrite& changes);

Expr substitute(const Expr& value, const Bindings& bindings);

}  // namespace lissom::kernel
