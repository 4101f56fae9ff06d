#include "driver/entry_plans.h"

#include <algorithm>

#include "driver/likely_sizes.h"
#include "passes/decoder/entry.h"

namespace lissom::driver {
namespace {

constexpr int64_t kFewRows = 16;
constexpr int64_t kLargestBatch = 64;
constexpr int64_t kLikelyPast = 256;
constexpr int64_t kLikelyPrompt = 128;

// The user's hints are for plain calls, whose caches and masks have other shapes.
Bindings likely_for(const graph::Function& function, const EntrySizes& sizes, Shapes hints) {
  std::erase_if(hints, [&](const auto& hint) {
    const graph::Value input = passes::input_named(function, hint.first);
    return !input || std::ranges::count(input.shape(), sizes.capacity) > 0;
  });
  Bindings likely = hinted_sizes(function, hints, "opt_shapes");
  if (sizes.batch.is_symbol()) likely.try_emplace(sizes.batch, 1);
  if (sizes.tokens.is_symbol()) likely.try_emplace(sizes.tokens, kLikelyPrompt);
  likely.merge(likely_sizes(function, {}));
  return likely;
}

}  // namespace

// A prompt's attention would waste most of its work on single tokens, however many rows have one.
Dim takes_step(const EntrySizes& sizes, const kernel::Target& /*target*/) {
  return max(less_equal(sizes.batch * sizes.tokens, kFewRows),
             less_equal(sizes.tokens, 1) * less_equal(sizes.batch, kLargestBatch));
}

std::vector<Plan> entry_plans(const graph::Module& module, const kernel::Target& target,
                              const Options& options) {
  const EntrySizes sizes = passes::entry_sizes(module.main).value();
  const Bindings hinted = likely_for(module.main, sizes, options.likely_shapes());
  const auto plan = [&](int64_t batch, int64_t tokens, int64_t past, int64_t kept,
                        const Dim& guard) {
    Bindings likely = hinted;
    if (sizes.batch.is_symbol()) likely[sizes.batch] = batch;
    if (sizes.tokens.is_symbol()) likely[sizes.tokens] = tokens;
    likely[sizes.past] = past;
    likely[sizes.capacity] = 2 * (past + tokens);
    likely[sizes.kept] = kept;
    return Plan{likely, spell_shapes(input_shapes(module.main, likely)), true, guard};
  };
  const auto plan_for_rows = [&](int64_t rows, const Dim& guard) {
    const int64_t tokens = ceil_div(rows, sizes.batch.constant().value_or(rows)).value();
    return plan(rows, tokens, kLikelyPast, 1, guard);
  };
  const int64_t batch = evaluate(sizes.batch, hinted);
  if (options.entry == "step") {
    // A GPU's kernels have room for their plan's rows, and read the weights again for any more.
    std::vector<Plan> plans;
    const Dim rows = sizes.batch * sizes.tokens;
    for (int64_t most = 1; target.is_gpu() && most < kFewRows; most *= 4) {
      const Dim guard = less_equal(rows, most);
      if (guard != 0) plans.push_back(plan_for_rows(most, guard));
      if (guard == 1) return plans;
    }
    plans.push_back(plan_for_rows(target.is_gpu() ? kFewRows : 1, 1));
    return plans;
  }

  const int64_t wanted = evaluate(sizes.tokens, hinted);
  const int64_t tokens = batch * wanted > kFewRows ? wanted : kLikelyPrompt;
  const Dim keeps_few = less_equal(sizes.batch * sizes.kept, kFewRows);
  return {plan(batch, tokens, 0, 1, keeps_few), plan(batch, tokens, 0, tokens, 1)};
}

}  // namespace lissom::driver
