// A block asks for its weights while the kernel before it still runs, all at once if they fit its
// shared memory. What is left after the wait is to read the rows, multiply, and add up the warps.
#include "schedule/gpu/gemv/gemv.h"

#include <limits>

#include "base/str.h"
#include "kernel/intrinsics.h"
#include "schedule/generic.h"
#include "schedule/gpu/gemv/worker.h"

namespace lissom::schedule {
namespace streaming {

using kernel::Buffer;
using kernel::Expr;
using kernel::Scope;

Worker::Worker(Loops& loops, const Gemv& gemv, const Plan& plan)
    : loops(loops), gemv(gemv), plan(plan) {
  // Blocks that read the same weights start together.
  const Dim groups = ceil_div(gemv.m.size(), plan.rows);
  const Dim tiles = ceil_div(gemv.n.size(), Gemv::kPanel) * kBandsInPanel / plan.bands;
  const Dim block = loops.grid_index("block", groups * tiles);
  first_row = loops.bind_index("group", block % groups, groups) * plan.rows;
  first_band = loops.bind_index("tile", block / groups, tiles) * plan.bands;
  thread = loops.thread_index(plan.threads());
  warp = warp_of(loops, thread);
  column = thread % kWarpSize / 4;
  quarter = thread % 4;
}

Point Worker::point_of_row(const Dim& row) const {
  Point point = {.guard = plan.rows == 1 ? 1 : less(first_row + row, gemv.m.size())};
  gemv.m.bind(loops.bind_index("row", first_row + row, gemv.m.size()), point.axes);
  pin(loops, point.axes);
  return point;
}

namespace {

// Each result is one thread's. The last threads go first, since the first are busy with the rows.
class Epilogue {
 public:
  Epilogue(const Worker& worker, const Matrix& matrix) : worker_(worker) {
    const Plan& plan = worker.plan;
    const int results = plan.rows * plan.bands * kBand;
    partial = worker.loops.allocate(
        "partial", DType::F32, {plan.warps, plan.rows, plan.all_bands(), kBand}, Scope::Shared);
    for (int first = 0; first < results; first += plan.threads()) {
      const int count = std::min(results - first, plan.threads());
      const Dim number = first + worker.thread % count;
      const Shape at = delinearize(number, Shape{plan.rows, plan.bands, kBand});
      const Axes& n = worker.gemv.n;
      const Dim position = matrix.position(at[1], at[2]);
      Point point = worker.point_of_row(at[0]);
      point.guard *= less_equal(plan.threads() - count, worker.thread);
      if (!is_multiple(n.size(), Gemv::kPanel)) point.guard *= less(position, n.size());
      n.bind(worker.loops.bind_index("position", position, n.size()), point.axes);
      places_.push_back({at, point.guard, Evaluator(worker.loops, point)});
    }
  }

  void preload(bool constants_only) {
    for (Place& place : places_) {
      for (const kernel::Store& store : worker_.loops.task().block().stores) {
        place.evaluator.preload(store.value, constants_only);
      }
    }
  }

  void store(const Rows& rows) {
    for (Place& place : places_) {
      worker_.loops.when(place.exists, [&] {
        for (int dot = 0; dot < worker_.plan.dots; ++dot) {
          place.evaluator.provide(worker_.gemv.dots[dot].node, total(place.at, dot));
        }
        rows.provide_statistics(place.evaluator, place.at[0]);
        place.evaluator.store_results();
      });
    }
  }

  Buffer partial;

 private:
  struct Place {
    Shape at;  // Row, band and column.
    Dim exists;
    Evaluator evaluator;
  };

  Expr total(const Shape& at, int dot) const {
    std::vector<Expr> parts;
    parts.reserve(worker_.plan.warps);
    for (int warp = 0; warp < worker_.plan.warps; ++warp) {
      parts.push_back(load(partial, {warp, at[0], dot * worker_.plan.bands + at[1], at[2]}));
    }
    return reduce_lanes(worker_.loops, kernel::Reducer::Sum, join_lanes(std::move(parts)));
  }

  const Worker& worker_;
  std::vector<Place> places_;
};

void multiply_step(const Worker& worker, const Dim& step, const Rows& rows, const Matrix& matrix,
                   const Sums& sums) {
  const Plan& plan = worker.plan;
  const auto take = [&](const Dim& turn) {
    const Dim in_step = turn * plan.warps + worker.warp;
    const Dim chunk = step * plan.step_chunks + in_step;
    worker.loops.when(less(chunk, plan.chunks), [&] {
      const auto terms = [&](const Dim& row) {
        return rows.terms(row, plan.holds_rows ? chunk : in_step);
      };
      sums.add(terms, matrix, step % plan.slots * plan.step_chunks + in_step);
    });
  };
  // The last turn stands apart, so that the others need no branch and their loads overlap.
  const int whole_turns = plan.step_chunks / plan.warps;
  worker.loops.unrolled("turn", whole_turns, take);
  if (plan.step_chunks % plan.warps != 0) take(whole_turns);
}

void write(const Worker& worker) {
  Loops& loops = worker.loops;
  const Plan& plan = worker.plan;
  const Matrix matrix(worker);
  const int ahead = std::max(plan.slots - 1, 1);
  loops.loop("first", ahead, [&](const Dim& step) {
    matrix.request(step);
    loops.run("commit_copies");
  });
  Rows rows(worker);
  Epilogue epilogue(worker, matrix);
  epilogue.preload(true);
  const std::unique_ptr<Sums> sums = make_sums(worker);
  // With more rows, the kernels that wait would take room from the one that runs.
  plan.rows == 1 && loops.task().is_decoder ? release_and_wait(loops) : loops.wait_for_inputs();

  epilogue.preload(false);
  rows.add_up();
  rows.stage(0);
  loops.loop("step", plan.steps(), [&](const Dim& step) {
    loops.run("wait_copies", {}, {ahead - 1});
    loops.run("barrier");
    if (plan.slots > 1) {
      loops.when(less(step + ahead, plan.steps()), [&] { matrix.request(step + ahead); });
      loops.run("commit_copies");
    }
    if (plan.holds_rows) return multiply_step(worker, step, rows, matrix, *sums);
    rows.stage((step + 1) * plan.step_chunks * kChunk, [&] {
      multiply_step(worker, step, rows, matrix, *sums);
      loops.run("barrier");
    });
  });
  sums->write(epilogue.partial);
  loops.run("barrier");
  epilogue.store(rows);
}

int occupancy_of(const Plan& plan, const Gemv& gemv) {
  if (plan.warps > kWarps) return plan.rows > 2 ? 1 : 2;
  return plan.rows > 2 ? 2 : gemv.codes ? 3 : 4;
}

}  // namespace
}  // namespace streaming

std::optional<Scheduled> gpu::gemv(const Task& task) {
  if (task.target.device != DeviceKind::Cuda) return std::nullopt;
  const std::optional<Gemv> found = find_gemv(
      task, {.floats = streaming::kMostRows, .codes = std::numeric_limits<int64_t>::max()});
  if (!found || found->a.type() != found->whole.b.type()) return std::nullopt;
  const streaming::Plan plan = streaming::choose_plan(task, *found);
  if (plan.slots == 0) return std::nullopt;
  Loops loops(task, found->codes ? "gemv_codes" : "gemv");
  loops.kernel().occupancy = streaming::occupancy_of(plan, *found);
  streaming::write(streaming::Worker(loops, *found, plan));
  Scheduled scheduled = std::move(loops).finish();
  scheduled.description = str("{} x {}: {} rows and {} bands a block, in {} steps", found->depth(),
                              found->columns(), plan.rows, plan.all_bands(), plan.steps());
  return scheduled;
}

}  // namespace lissom::schedule
