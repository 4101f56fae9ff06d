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
  // The shuffle tells the device's compiler that all lanes agree, so it branches without masks.
  const Expr number = kernel::size(thread / kWarpSize, DType::I32);
  warp = loops.bind_index("warp", kernel::intrinsic("shuffle_from", {number}, {0}), plan.warps);
  column = thread % kWarpSize / 4;
  quarter = thread % 4;
}

void Worker::run(std::string_view intrinsic, std::vector<Expr> operands,
                 std::vector<int> immediates) const {
  loops.run(kernel::intrinsic(intrinsic, std::move(operands), std::move(immediates)));
}

Point Worker::point_of_row(const Dim& row) const {
  Point point = {.guard = plan.rows == 1 ? 1 : less(first_row + row, gemv.m.size())};
  gemv.m.bind(loops.bind_index("row", first_row + row, gemv.m.size()), point.axes);
  for (auto& [axis, value] : point.axes) {
    if (value.is_constant() || !loops.target().has_dependent_launch()) continue;
    const Expr pinned = kernel::intrinsic("pin", {kernel::size(value, DType::I32)});
    value = loops.bind_index("place", pinned, axis.extent());
  }
  return point;
}

namespace {

// The warp's sums. A tensor core takes the rows as its first factor, and a band as its second.
class Sums {
 public:
  explicit Sums(const Worker& worker)
      : worker_(worker), plan_(worker.plan), lanes_(is_half(plan_.dtype) ? 4 : plan_.rows) {
    sums_ = worker.loops.allocate("sums", DType::F32, {plan_.all_bands(), lanes_}, Scope::Local);
    for (int band = 0; band < plan_.all_bands(); ++band) {
      set(band, kernel::constant({DType::F32, lanes_}, 0));
    }
  }

  void add(const Rows& rows, const Dim& row_chunk, const Matrix& matrix, const Dim& held) const {
    std::vector<Expr> terms;
    if (is_half(plan_.dtype)) {
      terms = {rows.terms(worker_.column % plan_.rows, row_chunk),
               plan_.rows > kBand ? rows.terms(worker_.column + kBand, row_chunk)
                                  : kernel::constant({plan_.dtype, kTerms}, 0)};
    }
    for (int row = 0; !is_half(plan_.dtype) && row < plan_.rows; ++row) {
      terms.push_back(rows.terms(row, row_chunk));
    }
    if (plan_.multiplies_codes) return add_codes(terms, matrix, held);
    for (int band = 0; band < plan_.all_bands(); ++band) {
      const Expr weights = worker_.loops.let("weights", matrix.terms(held, band));
      is_half(plan_.dtype) ? set(band, multiply_halves(terms, weights, get(band)))
                           : add_floats(band, terms, weights);
    }
  }

  // To [warp, row, band, column].
  void write(const Buffer& to) const {
    Loops& loops = worker_.loops;
    for (int band = 0; band < plan_.all_bands(); ++band) {
      Expr sums = loops.let("sums", get(band));
      if (is_half(plan_.dtype)) {
        for (int first = 0; first < plan_.rows; first += kBand) {
          loops.store(to, {worker_.warp, first + worker_.column, band, 2 * worker_.quarter},
                      slice_lanes(sums, first / 4, 2), less(worker_.column, plan_.rows));
        }
        continue;
      }
      for (const int mask : {1, 2}) {
        sums = loops.let("sums", sums + kernel::intrinsic("shuffle_xor", {sums}, {mask}));
      }
      for (int row = 0; row < plan_.rows; ++row) {
        loops.store(to, {worker_.warp, row, band, worker_.column}, slice_lanes(sums, row),
                    equal(worker_.quarter, 0));
      }
    }
  }

 private:
  Expr get(int band) const { return load(sums_, {band, 0}, lanes_); }
  void set(int band, const Expr& value) const { worker_.loops.store(sums_, {band, 0}, value); }

  Expr multiply_halves(const std::vector<Expr>& terms, const Expr& weights, Expr sums) const {
    for (const int i : {0, 4}) {
      const Expr a = kernel::shuffle(terms, {i, i + 1, i + 8, i + 9, i + 2, i + 3, i + 10, i + 11});
      sums = worker_.loops.let("sums",
                               kernel::intrinsic("mma", {a, slice_lanes(weights, i, 4), sums}));
    }
    return sums;
  }

  // Zeros and scales then cost a few operations for each result, and none for each weight.
  void add_codes(const std::vector<Expr>& terms, const Matrix& matrix, const Dim& held) const {
    const Expr minus_totals = multiply_halves(terms, kernel::constant({plan_.dtype, kTerms}, -1),
                                              kernel::constant({DType::F32, lanes_}, 0));
    for (int band = 0; band < plan_.all_bands(); ++band) {
      const auto [codes, zeros, scales] = matrix.raised_codes(held, band);
      const Expr sums = multiply_halves(terms, codes, minus_totals * zeros);
      set(band, apply(kernel::Function::Fma, {sums, scales, get(band)}));
    }
  }

  void add_floats(int band, const std::vector<Expr>& terms, const Expr& weights) const {
    for (int row = 0; row < plan_.rows; ++row) {
      Expr sum = load(sums_, {band, row});
      for (int i = 0; i < kTerms; ++i) {
        sum = apply(kernel::Function::Fma,
                    {slice_lanes(terms[row], i), slice_lanes(weights, i), sum});
      }
      worker_.loops.store(sums_, {band, row}, sum);
    }
  }

  const Worker& worker_;
  const Plan& plan_;
  int lanes_;
  Buffer sums_;
};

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
      sums.add(rows, plan.holds_rows ? chunk : in_step, matrix,
               step % plan.slots * plan.step_chunks + in_step);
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
    worker.run("commit_copies");
  });
  Rows rows(worker);
  Epilogue epilogue(worker, matrix);
  epilogue.preload(true);
  const Sums sums(worker);
  loops.wait_for_inputs();

  epilogue.preload(false);
  rows.add_up();
  if (plan.holds_rows) rows.stage(0);
  loops.loop("step", plan.steps(), [&](const Dim& step) {
    if (!plan.holds_rows) {
      worker.run("barrier");
      rows.stage(step * plan.step_chunks * kChunk);
    }
    worker.run("wait_copies", {}, {ahead - 1});
    worker.run("barrier");
    if (plan.slots > 1) {
      loops.when(less(step + ahead, plan.steps()), [&] { matrix.request(step + ahead); });
      worker.run("commit_copies");
    }
    multiply_step(worker, step, rows, matrix, sums);
  });
  sums.write(epilogue.partial);
  worker.run("barrier");
  epilogue.store(rows);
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
  loops.kernel().occupancy = plan.rows > 2 ? 2 : found->codes ? 3 : 4;
  streaming::write(streaming::Worker(loops, *found, plan));
  Scheduled scheduled = std::move(loops).finish();
  scheduled.description = str("{} x {}: {} rows and {} bands a block, in {} steps", found->depth(),
                              found->columns(), plan.rows, plan.all_bands(), plan.steps());
  return scheduled;
}

}  // namespace lissom::schedule
