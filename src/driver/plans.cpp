#include "driver/plans.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "driver/entry_plans.h"
#include "driver/likely_sizes.h"
#include "driver/profiles.h"
#include "graph/builder.h"
#include "graph/ops/sources.h"
#include "graph/ops/storage.h"
#include "kernel/walk.h"
#include "passes/decoder/entry.h"
#include "text/text.h"

namespace lissom::driver {
namespace {

using graph::Function;
using graph::Value;

// Stands for the work of a run: the elements that the kernels with weights read and write. Only
// those count whose number follows from the inputs' sizes.
Dim rows_of(const Function& function) {
  const Shape symbols = input_symbols(function);
  const auto is_known = [&](const Dim& symbol) { return std::ranges::count(symbols, symbol) > 0; };
  const auto is_weight = [](Value value) { return value.made_by<graph::Constant>() != nullptr; };
  Dim rows;
  graph::for_each_node(function, [&](const graph::Node& node) {
    if (node.op.as<graph::Call>() == nullptr || std::ranges::none_of(node.operands, is_weight)) {
      return;
    }
    for (const Value operand : node.operands) {
      const Dim count = operand.type().count();
      if (!count.is_constant() && std::ranges::all_of(symbols_in(count), is_known)) rows += count;
    }
  });
  return rows;
}

Dim input_elements(const Function& function) {
  Dim elements;
  for (const Value input : function.inputs) {
    if (input.type().is_plain()) elements += input.type().count();
  }
  return elements;
}

// The sizes with every unknown batch set to `batch`.
Bindings with_batch(const Function& function, Bindings sizes, int64_t batch) {
  for (const Value input : function.inputs) {
    if (input.rank() > 1 && sizes.contains(input.shape()[0])) sizes[input.shape()[0]] = batch;
  }
  return sizes;
}

// Every plan compiles each kernel anew, so a model of many kinds of kernel gets few.
int64_t affordable_plans(const graph::Module& module) {
  constexpr int64_t kKernels = 64;  // Of contractions: what two cores compile in a few seconds.
  const auto is_dot = [](const kernel::Expr& node) {
    return node->reducer == kernel::Reducer::Dot;
  };
  std::set<std::string> kinds;
  for (auto [name, kernel] : module.kernels) {
    if (kernel.block() == nullptr || std::ranges::none_of(post_order(*kernel.block()), is_dot))
      continue;
    kernel.name = "any";
    kinds.insert(text::print(kernel));
  }
  return kinds.empty() ? 1 : kKernels / std::ssize(kinds);
}

// The sizes of plans to have beside the only one that was named or guessed, the most useful first.
std::vector<Bindings> other_plans(const graph::Module& module, const kernel::Target& target,
                                  const Bindings& first) {
  const Dim rows = rows_of(module.main);
  // A CPU's tiles depend little on the rows, and other tiles would need other copies of weights.
  // OpenCL's kernels are compiled when a model is loaded, which more plans would slow down.
  if (target.device != DeviceKind::Cuda || rows.is_constant()) return {};
  const int64_t own = evaluate(rows, first);
  std::vector<Bindings> others;
  for (const int64_t batch : {1, 8, 3, 32}) {
    Bindings sizes = with_batch(module.main, first, batch);
    const int64_t work = evaluate(rows, sizes);
    if (work >= 2 * own || 2 * work <= own) others.push_back(std::move(sizes));
  }
  others.resize(std::clamp<int64_t>(affordable_plans(module) - 1, 0, std::ssize(others)));
  return others;
}

// A decoder's plain calls differ more in their tokens than in their batch.
std::vector<Bindings> plan_for_one_token(const Function& function, const kernel::Target& target,
                                         Bindings sizes) {
  const Value ids = passes::input_named(function, "input_ids");
  if (target.device != DeviceKind::Cuda || !ids || ids.rank() != 2) return {};
  if (sizes.contains(ids.shape()[1])) sizes[ids.shape()[1]] = 1;
  return {sizes};
}

// Each plan takes the calls whose work is nearest to its own, as a ratio. Of plans with equal work,
// all but the last take only their very sizes.
void set_guards(const Function& function, std::vector<Plan>& plans) {
  const Dim rows = rows_of(function);
  const Dim work = rows.is_constant() ? input_elements(function) : rows;
  const auto work_of = [&](const Plan& plan) { return evaluate(work, plan.likely); };
  std::ranges::stable_sort(plans, {}, work_of);
  for (size_t i = 0; i + 1 < plans.size(); ++i) {
    Plan& plan = plans[i];
    const int64_t own = work_of(plan);
    const int64_t next = work_of(plans[i + 1]);
    if (own < next) {
      const double between =
          std::sqrt(std::max(static_cast<double>(own), 0.0) * static_cast<double>(next));
      plan.guard = less_equal(work, std::clamp(static_cast<int64_t>(between), own, next - 1));
      continue;
    }
    for (const Dim& symbol : input_symbols(function)) {
      plan.guard *= equal(symbol, plan.likely.at(symbol));
    }
  }
}

}  // namespace

std::vector<Plan> choose_plans(const graph::Module& module, const kernel::Target& target,
                               const Options& options) {
  const Function& function = module.main;
  if (passes::entry_sizes(function)) return entry_plans(module, target, options);
  std::vector<Plan> plans;
  const auto add = [&](const Bindings& sizes, bool is_primary) {
    const Shapes shapes = input_shapes(function, sizes);
    Plan plan = {likely_sizes(function, shapes), spell_shapes(shapes), is_primary};
    if (std::ranges::count(plans, plan.shapes, &Plan::shapes) == 0)
      plans.push_back(std::move(plan));
  };

  const std::vector<Expected> profiles = expected_sizes(function, options);
  for (const Expected& profile : profiles) add(profile.likely, true);
  if (profiles.size() == 1) {
    const Bindings& first = profiles[0].likely;
    const auto others = options.entry == "plain" ? plan_for_one_token(function, target, first)
                                                 : other_plans(module, target, first);
    for (const Bindings& sizes : others) add(profiles[0].clamp(sizes), false);
  }
  if (plans.size() > 1) set_guards(function, plans);
  return plans;
}

}  // namespace lissom::driver
