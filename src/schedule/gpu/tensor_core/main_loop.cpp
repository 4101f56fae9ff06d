#include "schedule/gpu/tensor_core/main_loop.h"
#include "schedule/gpu/tensor_core/ring.h"

namespace lissom::schedule::tensor_core {
namespace {

using kernel::Buffer;

using kernel::Scope;

// For few rows. The weights arrive while the previous kernel runs, and each lane loads its own
// operands, several steps ahead. No warp waits for another.
class DirectLoop final : public MainLoop {
 public:
  DirectLoop(const Worker& worker, Weights& weights) : worker_(worker), weights_(weights) {
    weights.request_all();
  }

  void locate(const Gather& gather) override {
    for (int strip = 0; strip < plan().tile.strips; ++strip) {
      const Dim first = (worker_.warp_strip + strip) * kStrip;
      rows_.push_back(gather.row(first + worker_.lane / kChunkVectors));
    }
    for (int slot = 0; slot < slots(); ++slot) first_terms_.push_back(term(gather, 0, slot));
  }

  void start(const Gather& gather) override {
    operands_ = worker_.loops.allocate("operands", gather.buffer()->dtype,
                                       {slots(), plan().tile.strips, plan().problem.vector()},
                                       Scope::Local);
    for (int slot = 0; slot < slots(); ++slot) fetch(gather, first_terms_[slot], slot);
  }

  void run(const Gather& gather, const Sums& sums) override {
    Loops& loops = worker_.loops;
    const int span = plan().span();
    // One step's products may overlap the next's if no operand is overwritten and none is skipped.
    const bool flows = plan().ahead == plan().steps && plan().chunks % plan().step_chunks == 0;
    weights_.await_all();
    loops.loop("round", divide_up(plan().steps, plan().ahead), [&](const Dim& round) {
      for (int first = 0; first < slots(); first += span) {
        loops.when(less(chunk(round, first), plan().chunks), [&] {
          sums.add_products(weights_, chunk(round, first), span, operands_, first);
          sums.wait(flows ? 1 : 0);
        });
        if (first / span + plan().ahead >= plan().steps) continue;
        for (int slot = first; slot < first + span; ++slot) {
          fetch(gather, term(gather, round + 1, slot), slot);
        }
      }
    });
    if (flows) sums.wait();
  }

 private:
  const Plan& plan() const { return worker_.plan; }
  int slots() const { return plan().ahead * plan().span(); }  // Each holds one chunk.

  Dim chunk(const Dim& round, int slot) const {
    const Dim step = round * plan().ahead + slot / plan().span();
    return step * plan().step_chunks + worker_.warp_part * plan().span() + slot % plan().span();
  }

  Gather::Term term(const Gather& gather, const Dim& round, int slot) const {
    return gather.term(chunk(round, slot) * kChunkVectors + worker_.lane % kChunkVectors);
  }

  void fetch(const Gather& gather, const Gather::Term& term, int slot) const {
    for (int strip = 0; strip < plan().tile.strips; ++strip) {
      const auto [position, wanted] = gather.source(rows_[strip], term);
      worker_.loops.store(
          operands_, {slot, strip, 0},
          kernel::load(gather.buffer(), {position}, plan().problem.vector(), wanted));
    }
  }

  const Worker& worker_;
  const Weights& weights_;
  std::vector<Gather::Row> rows_;
  std::vector<Gather::Term> first_terms_;
  Buffer operands_;
};

// For many rows. The block's threads together copy each step's operands into a slot of shared
// memory, from which all its warps read them.
class RingLoop final : public MainLoop {
 public:
  RingLoop(const Worker& worker, Weights& weights)
      : worker_(worker), weights_(weights), ring_(worker, plan().threads) {
    for (int step = 0; step < plan().ahead; ++step) weights.request_step(step, step);
    weights.prefetch_all();
  }

  void locate(const Gather& gather) override {
    for (int first = 0; first < plan().rows; first += ring_.row_stride()) {
      rows_.push_back(gather.row(first + ring_.first_row()));
    }
    for (int step = 0; step < plan().ahead; ++step)
      first_terms_.push_back(ring_.term(gather, step));
  }

  void start(const Gather& gather) override {
    for (int step = 0; step < plan().ahead; ++step) {
      ring_.fetch(gather, rows_, first_terms_[step], step);
      worker_.loops.run("commit_copies");
    }
  }

  void run(const Gather& gather, const Sums& sums) override {
    Loops& loops = worker_.loops;
    loops.loop("step", plan().steps, [&](const Dim& step) {
      loops.run("wait_copies", {}, {plan().ahead - 1});
      if (plan().tile.warpgroups) loops.run("warpgroup_fence");
      loops.run("barrier");
      const Dim chunk =
          loops.bind("chunk", step % plan().slots * plan().step_chunks + 2 * worker_.warp_part);
      const bool in_halves = plan().span() == 1;
      if (in_halves) multiply(sums, chunk);
      // The previous step's slot is free.
      const Dim next = step + plan().ahead;
      loops.when(less(next, plan().steps), [&] {
        const Dim slot = loops.bind_index("slot", next % plan().slots, plan().slots);
        ring_.fetch(gather, rows_, ring_.term(gather, next), slot);
        weights_.request_step(next, slot);
      });
      loops.run("commit_copies");
      multiply(sums, in_halves ? chunk + 1 : chunk);
    });
  }

 private:
  const Plan& plan() const { return worker_.plan; }

  void multiply(const Sums& sums, const Dim& chunk) const {
    sums.add_products(weights_, chunk, plan().span(), ring_.read(chunk, plan().span()), 0);
    sums.wait();
  }

  const Worker& worker_;
  const Weights& weights_;
  Ring ring_;
  std::vector<Gather::Row> rows_;
  std::vector<Gather::Term> first_terms_;
};

}  // namespace

std::unique_ptr<MainLoop> MainLoop::make(const Worker& worker, Weights& weights) {
  if (worker.plan.has_ring()) return std::make_unique<RingLoop>(worker, weights);
  return std::make_unique<DirectLoop>(worker, weights);
}

}  // namespace lissom::schedule::tensor_core
