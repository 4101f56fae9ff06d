#include "schedule/gpu/tensor_core/totals.h"

namespace lissom::schedule::tensor_core {

using kernel::Expr;
using kernel::Scope;

Totals::Totals(const Worker& worker) : worker_(worker) {
  Loops& loops = worker.loops;
  const Plan& plan = worker.plan;
  if (plan.parts == 1) return;
  const Shape shape = {plan.parts, plan.pieces / plan.tile.cluster, kWarpSize, kPieceLanes};
  partial_ = loops.allocate("partial", DType::F32, shape, Scope::Shared, 128);
  if (plan.tile.cluster == 1) return;
  received_ = kernel::address(loops.allocate("received", DType::U64, {1}, Scope::Shared, 8), {0});
  loops.when(equal(worker.thread, kWarpSize), [&] {
    worker.run("mbarrier_init", {received_}, {1});
    worker.run("mbarrier_expect", {received_, as_int(product(shape) * size_of(DType::F32))});
    worker.run("mbarrier_fence");
  });
}

void Totals::meet() const {
  if (!received_) return;
  worker_.run("cluster_arrive");
  worker_.run("cluster_wait");
}

// Both a block's pieces and a warp's are numbered by panel, then strip, then parity.
Dim Totals::computed_piece(int index) const {
  const int per_panel = 2 * worker_.plan.tile.strips;
  const Dim panel = worker_.warp_panel + index / per_panel;
  return 2 * (panel * (worker_.plan.rows / kStrip) + worker_.warp_strip) + index % per_panel;
}

Expr Totals::own_sum(const Sums& sums, int index) const {
  const int strips = worker_.plan.tile.strips;
  return sums.piece(index / 2 / strips, index / 2 % strips, index % 2);
}

Dim Totals::owned_slot(int index) const { return index * worker_.plan.warps + worker_.warp; }

std::vector<Place> Totals::places() const {
  const Plan& plan = worker_.plan;
  std::vector<Place> places;
  const auto place = [&](const Dim& panel, const Dim& strip, const Dim& parity) {
    const Corner corner = corner_of_piece(worker_, parity);
    return Place{worker_.first_row + strip * kStrip + corner.row,
                 (worker_.first_panel + panel) * kPanel + corner.column, 1,
                 static_cast<int>(places.size())};
  };
  for (int index = 0; index < plan.warp_pieces; ++index) {
    if (plan.parts == 1) {
      places.push_back(place(worker_.warp_panel + index / 2 / plan.tile.strips,
                             worker_.warp_strip + index / 2 % plan.tile.strips, index % 2));
      continue;
    }
    const Dim piece = owned_slot(index) * plan.tile.cluster + worker_.rank;
    const int strips = plan.rows / kStrip;
    const Dim panel = plan.panels == 1 ? 0 : piece / (2 * strips);
    Place& owned = places.emplace_back(place(panel, piece / 2 % strips, piece % 2));
    owned.row = worker_.pin("own_row", owned.row);
    owned.exists = less(piece, plan.pieces);
  }
  return places;
}

void Totals::exchange(const Sums& sums) const {
  if (!partial_) return;
  const Tile& tile = worker_.plan.tile;
  const Dim part = worker_.rank * tile.depth_warps + worker_.warp_part;
  for (int index = 0; index < 2 * tile.strips * tile.panels; ++index) {
    const Dim piece = computed_piece(index);
    const Shape to = {part, piece / tile.cluster, worker_.lane, 0};
    if (received_) {
      worker_.run("store_remote", {kernel::address(partial_, to), own_sum(sums, index), received_,
                                   as_int(piece % tile.cluster)});
    } else {
      worker_.loops.store(partial_, to, own_sum(sums, index));
    }
  }
  if (received_) {
    worker_.run("mbarrier_wait", {received_, as_int(0)});
  } else {
    worker_.run("barrier");
  }
}

Expr Totals::total(const Sums& sums, const Place& place) const {
  const int index = place.number;
  if (!partial_) return worker_.loops.let("total", own_sum(sums, index));
  Expr total;
  for (int part = 0; part < worker_.plan.parts; ++part) {
    const Expr sum =
        kernel::load(partial_, {part, owned_slot(index), worker_.lane, 0}, kPieceLanes);
    total = worker_.loops.let("total", total ? total + sum : sum);
  }
  return total;
}

}  // namespace lissom::schedule::tensor_core
