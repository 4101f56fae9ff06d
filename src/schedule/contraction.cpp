#include "schedule/contraction.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "kernel/walk.h"

namespace lissom::schedule {

using kernel::Block;
using kernel::Expr;
using kernel::ExprKind;
using kernel::Reducer;

namespace {

std::vector<Expr> all_reductions(const Block& block) {
  std::vector<Expr> nodes = post_order(block);
  std::erase_if(nodes, [](const Expr& node) { return node->kind != ExprKind::Reduce; });
  return nodes;
}

bool is_constant(const Expr& factor) {
  return std::ranges::none_of(kernel::post_order({&factor, 1}), [](const Expr& node) {
    return node->buffer && node->buffer->scope != kernel::Scope::Constant;
  });
}

// The n for which the factor reads `axis` as axis / n, as a grouped convolution's input does.
std::optional<int64_t> group_size(const Expr& factor, const Dim& axis) {
  for (const Expr& node : kernel::post_order({&factor, 1})) {
    for (const Dim& dim : node->dims) {
      for (const Term& term : dim.terms()) {
        const AtomNode& atom = *term.factors[0];
        if (atom.kind == AtomKind::FloorDiv && atom.left == axis && atom.right.is_constant() &&
            is_multiple(axis.extent(), atom.right.value())) {
          return atom.right.value();
        }
      }
    }
  }
  return std::nullopt;
}

// Splits each such axis into its group and its place in the group.
Block split_groups(const Block& block, const Expr& dot) {
  Bindings split;
  Shape axes;
  for (const Dim& axis : block.axes) {
    const auto size = group_size(dot->operands[0], axis);
    if (!size || !depends_on(dot->operands[1], axis)) {
      axes.push_back(axis);
      continue;
    }
    const Dim group = axes.emplace_back(Dim::index(axis.name() + "%group", axis.extent() / *size));
    const Dim member = axes.emplace_back(Dim::index(axis.name() + "%member", *size));
    split[axis] = group * *size + member;
  }
  if (split.empty()) return block;
  const kernel::Body body =
      kernel::rewrite({block}, {.dim = [&](const Dim& dim) { return substitute(dim, split); }});
  return {axes, body[0].as<Block>()->stores};
}

}  // namespace

Shape Axes::extents() const {
  Shape result;
  for (const Dim& index : indices) result.push_back(index.extent());
  return result;
}

void Axes::bind(const Dim& position, Bindings& bindings) const {
  const Shape parts = delinearize(position, extents());
  for (size_t i = 0; i < indices.size(); ++i) bindings[indices[i]] = parts[i];
}

int64_t likely(const Task& task, const Axes& axes) {
  return std::max<int64_t>(task.estimate(axes.size()), 1);
}

std::vector<Expr> outer_reductions(const Block& block) {
  std::vector<Expr> found;
  Shape inner;
  std::unordered_set<const kernel::ExprNode*> seen;
  const std::function<void(const Expr&)> visit = [&](const Expr& node) {
    if (node->kind == ExprKind::Choose || node->kind == ExprKind::Lookup) return;
    if (!seen.insert(node.get()).second) return;
    if (node->kind != ExprKind::Reduce) return void(std::ranges::for_each(node->operands, visit));
    inner.insert(inner.end(), node->dims.begin(), node->dims.end());
    std::ranges::for_each(node->operands, visit);
    const Shape needs = free_symbols(node);
    if (std::ranges::find_first_of(needs, inner) == needs.end()) found.push_back(node);
  };
  for (const kernel::Store& store : block.stores) visit(store.value);
  return found;
}

std::optional<Access> as_access(const Expr& factor) {
  Dim condition = 1;
  int casts = 0;
  for (Expr node = factor;; node = Expr(node->operands[0])) {
    if (node->kind == ExprKind::Load) {
      return Access{node->buffer, node->dims, offset_in(node->buffer, node->dims),
                    condition * node->guard};
    }
    if (node->kind == ExprKind::Choose && is_zero(node->operands[1])) {
      condition *= node->dims[0];
    } else if (node->kind != ExprKind::Cast || ++casts > 1) {  // Two casts may round twice.
      return std::nullopt;
    }
  }
}

std::optional<Contraction> find_contraction(const Block& block) {
  const std::vector<Expr> reductions = outer_reductions(block);
  if (reductions.size() != 1 || reductions[0]->reducer != Reducer::Dot) return std::nullopt;
  const Block split = split_groups(block, reductions[0]);
  Contraction found = {.dot = outer_reductions(split)[0], .stores = split.stores};
  found.k = {found.dot->dims};
  found.a = found.dot->operands[0];
  found.b = found.dot->operands[1];
  if (is_constant(found.a) && !is_constant(found.b)) std::swap(found.a, found.b);
  for (const Dim& axis : split.axes) {
    Axes& group = !depends_on(found.b, axis)  ? found.m
                  : depends_on(found.a, axis) ? found.batch
                                              : found.n;
    group.indices.push_back(axis);
  }
  if (found.n.indices.empty() && !found.batch.indices.empty()) return std::nullopt;
  return found;
}

std::optional<Attention> find_attention(const Block& block) {
  const std::vector<Expr> reductions = all_reductions(block);
  if (reductions.size() != 2 || reductions[0]->reducer != Reducer::Dot ||
      reductions[1]->reducer <= Reducer::Dot || outer_reductions(block).empty()) {
    return std::nullopt;
  }
  const Expr& scores = reductions[0];
  const Expr& result = reductions[1];
  Attention found = {.key = {result->dims},
                     .depth = {scores->dims},
                     .q = scores->operands[0],
                     .k = scores->operands[1],
                     .v = result->operands[1],
                     .scores = scores,
                     .logit = result->operands[0],
                     .result = result,
                     .guarded = result->reducer == Reducer::GuardedSoftmaxDot};
  if (found.key.indices.size() > 1 || found.depth.indices.size() > 1) return std::nullopt;
  if (!found.key.indices.empty() && depends_on(found.q, found.key.indices[0])) return std::nullopt;
  // The innermost candidates win; axes that are broadcast in k and v go with the batch.
  for (const Dim& axis : block.axes | std::views::reverse) {
    const bool in_values = depends_on(found.v, axis);
    const bool is_width = in_values && !depends_on(found.logit, axis);
    const bool is_query = !in_values && !depends_on(found.k, axis);
    Axes& group = is_width && found.width.indices.empty()   ? found.width
                  : is_query && found.query.indices.empty() ? found.query
                                                            : found.batch;
    group.indices.insert(group.indices.begin(), axis);
  }
  return found;
}

}  // namespace lissom::schedule
