#include "schedule/gpu/attention/attention.h"

#include "base/str.h"
#include "kernel/intrinsics.h"
#include "schedule/gpu/attention/worker.h"

namespace lissom::schedule {
namespace flash {

Worker::Worker(Loops& loops, const Attention& attention, const Plan& plan)
    : loops(loops), attention(attention), plan(plan) {
  const Dim query_tiles = ceil_div(attention.query.size(), plan.block_queries());
  const Dim block = loops.grid_index("block", attention.batch.size() * query_tiles);
  // The divisions are done while the previous kernel still runs.
  const auto pin = [&](const Dim& index, const Dim& extent) {
    if (index.is_constant()) return index;
    return loops.bind_index("place", kernel::intrinsic("pin", {kernel::size(index, DType::I32)}),
                            extent);
  };
  attention.batch.bind(block / query_tiles, batch);
  for (const Dim& axis : attention.batch.indices) batch[axis] = pin(batch[axis], axis.extent());
  first_query = pin(block % query_tiles, query_tiles) * plan.block_queries();

  thread = loops.thread_index(plan.threads());
  lane = thread % kWarpSize;
  row = lane / 4;
  quad = thread % 4;
  warp_query = thread / kWarpSize % plan.query_warps * plan.strips * kStrip;
  key_warp = thread / (kWarpSize * plan.query_warps);
}

kernel::Buffer Worker::tiles(std::string_view name, int columns) const {
  auto buffer =
      loops.allocate(name, DType::F32, {plan.strips, columns / 8, 4}, kernel::Scope::Local);
  loops.unrolled("strip", plan.strips, [&](const Dim& strip) {
    loops.store(buffer, {strip, 0, 0}, kernel::constant({DType::F32, columns / 2}, 0));
  });
  return buffer;
}

Bindings Worker::axes_of_query(const Dim& in_block) const {
  const Dim count = attention.query.size();
  Bindings axes = batch;
  attention.query.bind(loops.bind_index("query", min(first_query + in_block, count - 1), count),
                       axes);
  return axes;
}

namespace {

std::optional<Problem> find_problem(const Task& task, const Attention& attention) {
  constexpr int64_t kLargestHead = 256;
  const int64_t depth = attention.depth.size().constant().value_or(0);
  const int64_t width = attention.width.size().constant().value_or(0);
  if (std::min(depth, width) == 0 || std::max(depth, width) > kLargestHead ||
      attention.result.type().dtype != DType::F32 || attention.scores.type().dtype != DType::F32) {
    return std::nullopt;
  }
  const DType dtype = attention.q.type().dtype;
  const bool alike = attention.k.type().dtype == dtype && attention.v.type().dtype == dtype;
  const auto in_strips = [](int64_t size) {
    return static_cast<int>(divide_up(size, kStrip) * kStrip);
  };
  return Problem{.dtype = alike ? dtype : DType::F32,
                 .batch = likely(task, attention.batch),
                 .queries = likely(task, attention.query),
                 .keys = likely(task, attention.key),
                 .depth = in_strips(depth),
                 .width = in_strips(width),
                 .on_tensor_cores = (alike && is_half(dtype)) || task.allows_tf32,
                 .has_hook = !plain_scale(attention)};
}

void run_steps(const Worker& worker, const Factors& factors, const Products& products,
               Softmax& softmax) {
  Loops& loops = worker.loops;
  const Plan& plan = worker.plan;
  const Dim steps = max(ceil_div(worker.attention.key.size(), plan.step_keys()), 1);
  const auto fetch_next = [&](const Dim& step) {
    loops.when(less(step + 1, steps), [&] {
      if (plan.stages == 1) loops.run("barrier");
      factors.fetch_step(step + 1);
      loops.run("commit_copies");
    });
  };
  factors.fetch_queries();
  factors.fetch_step(0);
  loops.run("commit_copies");
  loops.loop("step", steps, [&](const Dim& step) {
    const Dim first_key = step * plan.step_keys() + worker.key_warp * plan.warp_keys;
    softmax.preload(first_key);
    loops.run("wait_copies", {}, {0});
    if (plan.warpgroups) loops.run("warpgroup_fence");
    loops.run("barrier");
    if (plan.stages > 1) fetch_next(step);
    // ptxas 13 may overwrite a wgmma's register operands that a loop keeps for its next turn.
    loops.when(plan.warpgroups ? 1 : equal(step, 0), [&] { products.take_queries(); });
    const kernel::Buffer scores = worker.tiles("scores", plan.warp_keys);
    products.score(factors.warp_row(step), scores);
    softmax.step(first_key, scores);
    products.weigh(factors.warp_row(step), scores, softmax.sums);
    if (plan.stages == 1) fetch_next(step);
  });
}

}  // namespace
}  // namespace flash

std::optional<Scheduled> gpu::attention(const Task& task) {
  const auto found = find_attention(task.block());
  const auto problem = found ? flash::find_problem(task, *found) : std::nullopt;
  const auto plans =
      problem ? flash::likely_plans(*problem, task.target) : std::vector<flash::Plan>();
  if (!found || plans.empty()) return std::nullopt;
  const flash::Plan& plan = plans[task.choice % plans.size()];

  Loops loops(task, plan.warpgroups        ? "attention_mma_warpgroups"
                    : plan.on_tensor_cores ? "attention_mma"
                                           : "attention_simt");
  const int64_t turns = divide_up(plan.blocks(), task.target.multiprocessors);
  loops.kernel().occupancy =
      static_cast<int>(std::min<int64_t>(turns, plan.occupancy(task.target)));
  // Blocks that start early would pile up on the multiprocessors that are free first. It asks for
  // just under half of the shared memory, which the planner raises where that is needed.
  if (task.target.has_dependent_launch() && turns == 1) {
    loops.kernel().reserved_shared = under_half_of_shared(task.target);
  }
  const flash::Worker worker(loops, *found, plan);
  const flash::Factors factors(worker);
  const auto products = flash::Products::make(worker, factors);
  flash::Softmax softmax(worker);
  loops.wait_for_inputs();
  flash::run_steps(worker, factors, *products, softmax);
  softmax.finish(*products);
  Scheduled scheduled = std::move(loops).finish();
  scheduled.choices = static_cast<int>(plans.size());
  scheduled.description =
      str("attention of {} x {} x {}: {} queries and {} keys a warp, {}x{} warps{}", plan.batch,
          plan.queries, plan.keys, plan.strips * flash::kStrip, plan.warp_keys, plan.query_warps,
          plan.key_warps, plan.warpgroups ? ", in warpgroups" : "");
  return scheduled;
}

}  // namespace lissom::schedule
