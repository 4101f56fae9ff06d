// Every block works out the rows for itself, which takes less time than a launch would.
#include <algorithm>

#include "base/error.h"
#include "schedule/generic.h"
#include "schedule/gpu/gemv/worker.h"

namespace lissom::schedule::streaming {
namespace {

using kernel::Expr;
using kernel::Function;

// The loads of so many rounds are in flight together.
constexpr int kRoundsInBatch = 8;

int rounds_over(int terms, int team) { return (terms / kTerms + team - 1) / team; }

Expr where(const Dim& condition, const Expr& then, const Expr& otherwise) {
  if (condition == 1) return then;
  return apply(Function::Select, {kernel::size(condition, DType::Bool), then, otherwise});
}

// Only those that the value makes whatever happens.
void start_loads(Evaluator& evaluator, const Expr& value) {
  if (value->kind == kernel::ExprKind::Load) evaluator.value(value);
  if (value->kind != kernel::ExprKind::Apply && value->kind != kernel::ExprKind::Cast) return;
  for (const Expr& operand : value->operands) start_loads(evaluator, operand);
}

}  // namespace

Rows::Rows(const Worker& worker)
    : worker_(worker),
      team_(worker.plan.threads() / worker.plan.rows),
      row_(worker.thread / team_),
      member_(worker.thread % team_),
      point_(worker.point_of_row(row_)) {
  const Plan& plan = worker.plan;
  const Gemv& gemv = worker.gemv;
  staged_ =
      worker.loops.allocate("rows", plan.dtype, {plan.rows, plan.pitch()}, kernel::Scope::Shared);
  if (!gemv.statistics.empty()) {
    totals_ = worker.loops.allocate(
        "totals", DType::F32,
        {std::ssize(gemv.statistics), plan.rows, std::max(team_ / kWarpSize, 1)},
        kernel::Scope::Shared);
  }
  const int rounds = rounds_over(plan.held_terms(), team_);
  for (int round = 0; plan.holds_rows && rounds <= kRoundsInBatch && round < rounds; ++round) {
    early_.push_back(evaluator_at(gemv.k, term_in(round)));
    early_.back().preload(gemv.a, true);
  }
}

Dim Rows::term_in(const Dim& round) const { return (round * team_ + member_) * kTerms; }

Evaluator Rows::evaluator_at(const Dim& index, const Dim& term) const {
  Point point = {point_.axes, Lanes(kTerms), point_.guard * less(term, worker_.gemv.depth())};
  point.axes[index] = term + point.lanes.index;
  return {worker_.loops, std::move(point)};
}

void Rows::in_batches(int terms, const Batch& batch) const {
  const int rounds = rounds_over(terms, team_);
  if (rounds <= kRoundsInBatch) return batch(0, rounds);
  worker_.loops.loop("batch", ceil_div(rounds, kRoundsInBatch),
                     [&](const Dim& number) { batch(number * kRoundsInBatch, kRoundsInBatch); });
}

Expr Rows::statistic(int number, const Dim& row) const {
  const auto warps = static_cast<int>(totals_->shape[2].value());
  return reduce_lanes(worker_.loops, worker_.gemv.statistics[number]->reducer,
                      load(totals_, {number, row, 0}, warps));
}

void Rows::provide_those_in(const Expr& value, Evaluator& evaluator, const Dim& row) const {
  const std::vector<Expr>& all = worker_.gemv.statistics;
  for (int i = 0; i < all.size(); ++i) {
    if (contains(value, all[i])) evaluator.provide(all[i], statistic(i, row));
  }
}

void Rows::provide_statistics(Evaluator& evaluator, const Dim& row) const {
  const std::vector<Expr>& all = worker_.gemv.statistics;
  for (int i = 0; i < all.size(); ++i) evaluator.provide(all[i], statistic(i, row));
}

Expr Rows::own_total(const Expr& statistic) const {
  Loops& loops = worker_.loops;
  const Expr nothing = identity(statistic->reducer, {DType::F32, kTerms});
  const auto total = loops.allocate("total", DType::F32, {kTerms}, kernel::Scope::Local);
  loops.store(total, {0}, nothing);
  const Expr term = term_of(statistic);
  in_batches(static_cast<int>(worker_.gemv.depth()), [&](const Dim& first, int count) {
    Expr sum = load(total, {0}, kTerms);
    for (int i = 0; i < count; ++i) {
      Evaluator evaluator = evaluator_at(statistic->dims[0], term_in(first + i));
      provide_those_in(term, evaluator, row_);
      const Dim exists = less(term_in(first + i), worker_.gemv.depth());
      sum = combine(statistic->reducer, sum, where(exists, evaluator.value(term), nothing));
    }
    loops.store(total, {0}, sum);
  });
  return reduce_lanes(loops, statistic->reducer, load(total, {0}, kTerms));
}

void Rows::add_up() {
  Loops& loops = worker_.loops;
  const std::vector<Expr>& all = worker_.gemv.statistics;
  for (int i = 0; i < all.size(); ++i) {
    const Expr total =
        across_lanes(loops, all[i]->reducer, own_total(all[i]), 1, std::min(team_, kWarpSize));
    loops.store(totals_, {i, row_, member_ / kWarpSize}, total, equal(member_ % kWarpSize, 0));
    const auto needs_it = [&](const Expr& later) { return contains(later, all[i]); };
    if (needs_it(worker_.gemv.a) || std::any_of(all.begin() + i + 1, all.end(), needs_it)) {
      worker_.loops.run("barrier");
    }
  }
}

// Terms past the end are zeros.
void Rows::stage(const Dim& first_term, const std::function<void()>& meanwhile) {
  const Gemv& gemv = worker_.gemv;
  const int held = worker_.plan.held_terms();
  ensure(!meanwhile || rounds_over(held, team_) <= kRoundsInBatch, "a step has too many terms");
  in_batches(held, [&](const Dim& first, int count) {
    std::vector<Evaluator> evaluators = early_;
    for (int i = 0; early_.empty() && i < count; ++i) {
      evaluators.push_back(evaluator_at(gemv.k, first_term + term_in(first + i)));
      if (meanwhile) start_loads(evaluators.back(), gemv.a);
    }
    if (meanwhile) meanwhile();
    std::vector<Expr> values;
    for (int i = 0; i < count; ++i) {
      const Dim term = first_term + term_in(first + i);
      Evaluator& evaluator = evaluators[i];
      provide_those_in(gemv.a, evaluator, row_);
      Expr value = evaluator.value(gemv.a);
      if (worker_.plan.multiplies_codes && is_half(worker_.plan.dtype))
        value = kernel::shuffle({value}, Matrix::order_of(*gemv.codes));
      const Dim exists =
          gemv.depth() % kChunk == 0 || as_access(gemv.a) ? 1 : less(term, gemv.depth());
      values.push_back(
          worker_.loops.let("terms", where(exists, value, kernel::constant(value.type(), 0))));
    }
    for (int i = 0; i < count; ++i) {
      const Dim term = term_in(first + i);
      worker_.loops.store(staged_, {row_, term}, values[i], less(term, held));
    }
  });
}

Expr Rows::terms(const Dim& row, const Dim& held_chunk) const {
  return worker_.loops.let(
      "terms", load(staged_, {row, held_chunk * kChunk + worker_.quarter * kTerms}, kTerms));
}

}  // namespace lissom::schedule::streaming
