// The block's last warpgroup copies operands into a ring, running ahead across the ends of tiles.
// The other warps form teams, which take the tiles in turn. Nothing but mbarriers ties them
// together.
#include "schedule/gpu/tensor_core/persistent.h"

#include <algorithm>

#include "schedule/gpu/tensor_core/epilogue.h"
#include "schedule/gpu/tensor_core/ring.h"

namespace lissom::schedule::tensor_core {
namespace {

using kernel::address;
using kernel::Buffer;

constexpr int kProducers = kWarpgroup * kWarpSize;

class Pipeline {
 public:
  Pipeline(Worker& worker, const Access& access, const Matrices& matrices)
      : worker_(worker),
        loops_(worker.loops),
        plan_(worker.plan),
        access_(access),
        factor_(matrices.factor),
        weights_(worker),
        ring_(worker, kProducers),
        staging_(plan_.tile.slabs > 0 ? std::make_unique<Staging>(worker, matrices) : nullptr),
        filled_(worker.make_mbarriers("filled", plan_.slots,
                                      1 + (plan_.loads_boxes() ? 1 : kProducers))),
        emptied_(worker.make_mbarriers("emptied", plan_.slots, plan_.warps * releases_by_warp())),
        turns_(worker.make_mbarriers("turns", plan_.tile.teams, plan_.warps)),
        blocks_(loops_.bind("blocks", max(worker.blocks(), 1))),
        own_tiles_(loops_.bind("own_tiles", ceil_div(worker.tiles() - worker.block, blocks_))) {}

  void write() {
    weights_.prefetch_all();
    loops_.run("barrier");
    if (plan_.tile.pairs) {
      loops_.run("cluster_arrive");
      loops_.run("cluster_wait");
    }
    const auto produce = [&] {
      loops_.run("release_registers", {}, {plan_.producer_registers()});
      loops_.wait_for_inputs();
      plan_.loads_boxes() ? fill_with_boxes() : fill_with_vectors();
    };
    const auto consume = [&] {
      loops_.run("claim_registers", {}, {plan_.team_registers()});
      loops_.wait_for_inputs();
      const Dim team = worker_.warp / plan_.warps;
      loops_.loop("round", ceil_div(own_tiles_ - team, plan_.tile.teams),
                  [&](const Dim& round) { compute(team, round); });
      if (staging_) staging_->drain();
    };
    loops_.when(less(worker_.warp, plan_.tile.teams * plan_.warps), consume, produce);
  }

 private:
  // Where a step of one of the block's tiles lies in the ring, and how often the ring has gone
  // round.
  struct Position {
    Dim slot;
    Dim lap;
  };

  // Where threads fill the ring, racecheck follows only the lanes that arrive themselves.
  int releases_by_warp() const {
    if (!plan_.loads_boxes()) return kWarpSize;
    return plan_.tile.pairs ? 2 : 1;
  }

  // Waits for that phase to end. Phase -1 is over from the start.
  void await(const Buffer& barriers, const Dim& index, const Dim& phase) const {
    loops_.run("mbarrier_wait", {address(barriers, {index}), as_int(phase % 2)});
  }

  void arrive_as_warp(const Buffer& barriers, const Dim& index, const Dim& condition = 1) const {
    loops_.when(equal(worker_.lane, 0) * condition,
                [&] { loops_.run("mbarrier_arrive", {address(barriers, {index})}); });
  }

  void release(const Dim& slot, const Dim& condition = 1) const {
    if (!plan_.loads_boxes()) {
      return loops_.when(condition,
                         [&] { loops_.run("mbarrier_arrive", {address(emptied_, {slot})}); });
    }
    loops_.run("warp_barrier");  // One lane speaks for the reads of all.
    if (!plan_.tile.pairs) return arrive_as_warp(emptied_, slot, condition);
    loops_.when(less(worker_.lane, 2) * condition, [&] {
      loops_.run("mbarrier_arrive_remote", {address(emptied_, {slot}), as_int(worker_.lane)});
    });
  }

  Position position_of(const Dim& ordinal, const Dim& step) const {
    const Dim count = ordinal * plan_.steps + step;
    return {loops_.bind_index("slot", count % plan_.slots, plan_.slots), count / plan_.slots};
  }

  void move_to(const Dim& ordinal) {
    worker_.move_to(
        loops_.bind_index("number", worker_.block + ordinal * blocks_, worker_.tiles()));
  }

  Dim leads() const { return equal(worker_.thread % kProducers, 0); }

  void request_weights(const Dim& step, const Position& at) const {
    const kernel::Expr filled = address(filled_, {at.slot});
    loops_.when(
        plan_.keeps_weights() ? equal(at.lap, 0) : 1,
        [&] { weights_.request_step_in_bulk(step, at.slot, filled); },
        [&] { loops_.run("mbarrier_arrive", {filled}); });
  }

  void fill_with_vectors() {
    const Gather gather(worker_, access_);
    loops_.loop("tile", own_tiles_, [&](const Dim& ordinal) {
      move_to(ordinal);
      const std::vector<Gather::Row> rows = gather.rows_from(ring_.first_row(), ring_.row_stride());
      loops_.loop("step", plan_.steps, [&](const Dim& step) {
        const Position at = position_of(ordinal, step);
        const Gather::Term term = ring_.term(gather, step);
        await(emptied_, at.slot, at.lap + 1);
        loops_.when(leads(), [&] { request_weights(step, at); });
        ring_.fetch(gather, rows, term, at.slot);
        loops_.run("mbarrier_arrive_after_copies", {address(filled_, {at.slot})});
      });
    });
  }

  void fill_with_boxes() {
    const Buffer matrix = factor_.declare(loops_);
    const int step_terms = plan_.step_chunks * plan_.problem.chunk();
    loops_.when(leads(), [&] {
      loops_.loop("tile", own_tiles_, [&](const Dim& ordinal) {
        move_to(ordinal);
        loops_.loop("step", plan_.steps, [&](const Dim& step) {
          const Position at = position_of(ordinal, step);
          await(emptied_, at.slot, at.lap + 1);
          ring_.fetch_box(matrix, factor_.first_column + step * step_terms, at.slot,
                          address(filled_, {at.slot}));
          request_weights(step, at);
        });
      });
      // The block must stay for as long as the other of its pair may arrive at its mbarriers.
      loops_.loop("step", plan_.tile.pairs ? plan_.slots : 0, [&](const Dim& step) {
        const Position at = position_of(own_tiles_, step);
        await(emptied_, at.slot, at.lap + 1);
      });
    });
  }

  // While one chunk is multiplied, the next is read from the ring.
  void multiply(const Dim& ordinal, const Sums& sums) const {
    loops_.loop("step", plan_.steps, [&](const Dim& step) {
      const Position at = position_of(ordinal, step);
      // By now the previous tile's results have left. Teams have time for this before their turn.
      if (staging_ && plan_.tile.teams == 1)
        loops_.when(equal(step, plan_.steps / 3), [&] { staging_->request_residual(); });
      await(filled_, at.slot, at.lap);
      for (int i = 0; i < plan_.step_chunks; ++i) {
        const Dim chunk = at.slot * plan_.step_chunks + i;
        sums.add_products(weights_, chunk, 1, ring_.read(chunk, 1), 0);
        sums.wait(1);
        if (i == 0) release((at.slot + plan_.slots - 1) % plan_.slots, less(0, step));
      }
    });
  }

  // How many panels' loads fit the registers that the main loop leaves.
  int panels_in_advance() const {
    constexpr int kAddresses = 36;
    const Tile& tile = plan_.tile;
    const int spare = plan_.team_registers() - kAddresses - plan_.loop_registers();
    const int each = 2 * tile.strips * plan_.problem.read_bytes;
    return each == 0 ? 0 : std::clamp(spare / each, 0, tile.panels);
  }

  void compute(const Dim& team, const Dim& round) {
    const int teams = plan_.tile.teams;
    const int panels = plan_.tile.panels;
    const Dim ordinal = loops_.bind("ordinal", round * teams + team);
    move_to(ordinal);
    Totals totals(worker_);
    const std::vector<Place> places = totals.places();
    const size_t each = places.size() / panels;
    std::vector<Epilogue> epilogues;
    epilogues.reserve(panels);
    for (int panel = 0; panel < panels; ++panel) {
      epilogues.emplace_back(worker_, std::span(places).subspan(panel * each, each),
                             staging_.get());
    }
    int loaded = 0;
    const auto load_until = [&](int panel) {
      for (; loaded < std::min(panel, panels); ++loaded) epilogues[loaded].load_elements();
    };
    load_until(panels_in_advance());
    epilogues[0].load_columns();

    const Sums sums(worker_);
    if (staging_ && teams > 1) staging_->request_residual();
    if (teams > 1) await(turns_, team, round + equal(team, 0));
    multiply(ordinal, sums);
    if (teams > 1) arrive_as_warp(turns_, (team + 1) % teams);
    sums.wait();
    release(position_of(ordinal, plan_.steps - 1).slot);

    totals.exchange(sums);
    if (staging_) staging_->await_residual(round);
    // Each panel that is stored frees registers for the loads of two more.
    for (int panel = 0; panel < panels; ++panel) {
      load_until(panels_in_advance() + 2 * panel + 1);
      if (panel + 1 < panels) epilogues[panel + 1].load_columns();
      if (staging_) staging_->open(panel);
      epilogues[panel].store(totals, sums);
      if (staging_) staging_->close(panel);
    }
  }

  Worker& worker_;
  Loops& loops_;
  const Plan& plan_;
  const Access& access_;
  const Matrix& factor_;
  Weights weights_;
  Ring ring_;
  std::unique_ptr<Staging> staging_;
  Buffer filled_;  // By slot, as is the next.
  Buffer emptied_;
  Buffer turns_;  // By team: it may start on the ring.
  Dim blocks_;
  Dim own_tiles_;
};

}  // namespace

void write_persistent(Worker& worker, const Access& access, const Matrices& matrices) {
  Pipeline(worker, access, matrices).write();
}

}  // namespace lissom::schedule::tensor_core
