#include "kernel/walk.h"

#include <algorithm>
#include <unordered_set>

#include "base/overloaded.h"

namespace lissom::kernel {
namespace {

void visit_once(const Expr& node, std::unordered_set<const ExprNode*>& seen,
                std::vector<Expr>& order) {
  if (!seen.insert(node.get()).second) return;
  for (const Expr& operand : node->operands) visit_once(operand, seen, order);
  order.push_back(node);
}

class Rewriter {
 public:
  explicit Rewriter(const Rewrite& changes) : changes_(changes) {}

  Expr operator()(const Expr& old) {
    if (const auto found = done_.find(old.get()); found != done_.end()) return found->second;
    ExprNode node = *old;
    for (Expr& operand : node.operands) operand = (*this)(operand);
    node.dims = (*this)(node.dims);
    node.guard = (*this)(node.guard);
    node.count = (*this)(node.count);
    if (node.buffer) node.buffer = (*this)(node.buffer);
    Expr result = node.kind == ExprKind::Choose
                      ? choose(node.dims[0], node.operands[0], node.operands[1])
                      : Expr(std::move(node));
    if (changes_.expr) result = changes_.expr(result);
    return done_[old.get()] = result;
  }

  Body operator()(const Body& body) {
    Body result;
    for (const Statement& statement : body) {
      result.emplace_back(rewrite(statement)).place = statement.place;
    }
    return result;
  }

  Dim operator()(const Dim& dim) const { return changes_.dim ? changes_.dim(dim) : dim; }
  Buffer operator()(const Buffer& old) const {
    return changes_.buffer ? changes_.buffer(old) : old;
  }

  Shape operator()(Shape dims) const {
    for (Dim& dim : dims) dim = (*this)(dim);
    return dims;
  }

  Store operator()(const Store& store) {
    auto& copy = *this;
    return {copy(store.buffer), copy(store.indices), copy(store.value), copy(store.guard),
            copy(store.count)};
  }

 private:
  Statement rewrite(const Statement& statement) {
    auto& copy = *this;
    return statement.visit(Overloaded{
        [&](const Store& s) -> Statement { return copy(s); },
        [&](const Block& s) -> Statement {
          Block block = {copy(s.axes)};
          for (const Store& store : s.stores) block.stores.push_back(copy(store));
          return block;
        },
        [&](const Let& s) -> Statement { return Let{s.variable, copy(s.value)}; },
        [&](const Bind& s) -> Statement { return Bind{copy(s.symbol), copy(s.value)}; },
        [&](const Allocate& s) -> Statement { return Allocate{copy(s.buffer)}; },
        [&](const For& s) -> Statement { return For{copy(s.index), s.unrolled, copy(s.body)}; },
        [&](const If& s) -> Statement {
          return If{copy(s.condition), copy(s.then), copy(s.otherwise)};
        },
        [&](const Do& s) -> Statement { return Do{copy(s.call)}; }});
  }

  const Rewrite& changes_;
  std::unordered_map<const ExprNode*, Expr> done_;
};

}  // namespace

std::vector<Expr> post_order(std::span<const Expr> roots) {
  std::unordered_set<const ExprNode*> seen;
  std::vector<Expr> order;
  for (const Expr& root : roots) visit_once(root, seen, order);
  return order;
}

std::vector<Expr> post_order(const Block& block) {
  std::vector<Expr> roots;
  roots.reserve(block.stores.size());
  for (const Store& store : block.stores) roots.push_back(store.value);
  return post_order(roots);
}

std::vector<Dim> free_symbols(const Expr& value) {
  // An index is bound by one node only and never escapes it, so scopes need no tracking.
  std::vector<Dim> found;
  const auto add = [&](const Dim& dim) {
    for (const Dim& symbol : symbols_in(dim)) {
      if (std::ranges::find(found, symbol) == found.end()) found.push_back(symbol);
    }
  };
  for (const Expr& node : post_order({&value, 1})) {
    for (const Dim& dim : node->dims) {
      if (node->binds_indices()) std::erase(found, dim);
      add(node->binds_indices() ? dim.extent() : dim);
    }
    add(node->guard);
    add(node->count);
  }
  return found;
}

bool depends_on(const Expr& value, const Dim& symbol) {
  const std::vector<Dim> symbols = free_symbols(value);
  return std::ranges::find(symbols, symbol) != symbols.end();
}

void for_each_statement(const Body& body, const std::function<void(const Statement&)>& visit) {
  for (const Statement& statement : body) {
    visit(statement);
    if (const auto* loop = statement.as<For>()) for_each_statement(loop->body, visit);
    if (const auto* branch = statement.as<If>()) {
      for_each_statement(branch->then, visit);
      for_each_statement(branch->otherwise, visit);
    }
  }
}

Expr rewrite(const Expr& value, const Rewrite& changes) { return Rewriter(changes)(value); }
Body rewrite(const Body& body, const Rewrite& changes) { return Rewriter(changes)(body); }

Expr substitute(const Expr& value, const Bindings& bindings) {
  return rewrite(value, {.dim = [&](const Dim& dim) { return substitute(dim, bindings); }});
}

}  // namespace lissom::kernel
