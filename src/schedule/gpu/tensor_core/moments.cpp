#include "schedule/gpu/tensor_core/moments.h"

#include <algorithm>
#include <array>

#include "kernel/intrinsics.h"
#include "kernel/walk.h"

namespace lissom::schedule::tensor_core {
namespace {

using kernel::Expr;
using kernel::ExprKind;
using kernel::Function;

// No identifiers, so they clash with none.
constexpr std::array<std::string_view, 2> kNames = {"%sum", "%squares"};

// Whether the term, over this index, is the same element of memory as the dot's first factor.
bool is_factor(const Expr& term, const Dim& index, const Expr& dot) {
  const auto own = as_access(term);
  const auto factor = as_access(dot->operands[0]);
  return own && factor && own->buffer == factor->buffer && is_half(own->buffer->dtype) &&
         own->condition == 1 && factor->condition == 1 && index.extent() == dot->dims[0].extent() &&
         substitute(own->offset, {{index, dot->dims[0]}}) == factor->offset;
}

Expr as_moment(const Expr& node, const Expr& dot) {
  if (node->kind != ExprKind::Reduce || node->reducer != kernel::Reducer::Sum ||
      node->dims.size() != 1 || node.type().dtype != DType::F32) {
    return node;
  }
  const Expr& term = node->operands[0];
  const auto matches = [&](const Expr& part) { return is_factor(part, node->dims[0], dot); };
  const bool is_square = term->kind == ExprKind::Apply && term->function == Function::Mul &&
                         std::ranges::all_of(term->operands, matches);
  if (!is_square && !matches(term)) return node;
  return kernel::variable(std::string(kNames[is_square ? 1 : 0]), node.type());
}

}  // namespace

std::optional<Contraction> find_contraction_with_moments(const kernel::Block& block) {
  const std::vector<Expr> reductions = outer_reductions(block);
  const auto dot = std::ranges::find(reductions, kernel::Reducer::Dot,
                                     [](const Expr& node) { return node->reducer; });
  if (reductions.size() == 1 || dot == reductions.end() || (*dot)->dims.size() != 1) {
    return find_contraction(block);
  }
  const kernel::Body body =
      kernel::rewrite({block}, {.expr = [&](const Expr& node) { return as_moment(node, *dot); }});
  auto found = find_contraction(*body[0].as<kernel::Block>());
  const bool keeps_factor = found && is_factor(found->a, found->k.indices[0], *dot);
  return keeps_factor ? found : std::nullopt;
}

std::vector<std::pair<Expr, int>> moments_in(const Contraction& contraction) {
  std::vector<std::pair<Expr, int>> moments;
  for (const Expr& node : kernel::post_order(kernel::Block{{}, contraction.stores})) {
    if (node->kind == ExprKind::Variable)
      moments.emplace_back(node, node->name == kNames[0] ? 0 : 1);
  }
  return moments;
}

Moments::Moments(const Worker& worker) : worker_(worker) {
  const int strips = worker.plan.tile.strips;
  const int each = worker.plan.multiplies_moments() ? 4 : 2;
  pairs_ = worker.loops.allocate("moments", DType::F32, {strips, each}, kernel::Scope::Local);
  worker.loops.store(pairs_, {0, 0}, kernel::constant({DType::F32, each * strips}, 0));
}

// The product's upper half has the sums of squares on its diagonal, and its lower half the sums.
void Moments::multiply(const Dim& strip, const Expr& terms) const {
  const Expr ones = kernel::constant({terms.type().dtype, 2}, 1);
  for (const int first : {0, 4}) {
    const Expr a = kernel::join_lanes(
        {slice_lanes(terms, first, 2), ones, slice_lanes(terms, first + 2, 2), ones});
    worker_.loops.store(
        pairs_, {strip, 0},
        kernel::intrinsic("mma", {a, slice_lanes(terms, first, 4), load(pairs_, {strip, 0}, 4)}));
  }
}

Expr Moments::own_pair(int strip) const {
  if (!worker_.plan.multiplies_moments()) return load(pairs_, {strip, 0}, 2);
  const Expr all = load(pairs_, {strip, 0}, 4);
  const Dim& lane = worker_.lane;
  const Expr pair =
      select(lane / 4 % 2, kernel::shuffle({all}, {3, 1}), kernel::shuffle({all}, {2, 0}));
  return select(equal(lane / 8, lane % 4), pair, kernel::constant(pair.type(), 0));
}

void Moments::add(const Dim& strip, const Expr& terms) const {
  if (worker_.plan.multiplies_moments()) return multiply(strip, terms);
  Loops& loops = worker_.loops;
  const Expr wide = loops.let("terms", cast(terms, DType::F32));
  Expr sum = load(pairs_, {strip, 0});
  Expr squares = load(pairs_, {strip, 1});
  for (int i = 0; i < wide.type().lanes; ++i) {
    const Expr term = slice_lanes(wide, i);
    sum = sum + term;
    squares = fma(term, term, squares);
  }
  loops.store(pairs_, {strip, 0}, kernel::join_lanes({sum, squares}));
}

Expr Moments::of_row(int strip) const {
  Expr pair = own_pair(strip);
  for (const int mask : {1, 2}) {
    pair = worker_.loops.let("pair", pair);
    pair = pair + kernel::intrinsic("shuffle_xor", {pair}, {mask});
  }
  return worker_.loops.let("pair", pair);
}

}  // namespace lissom::schedule::tensor_core
