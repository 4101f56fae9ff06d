#include "schedule/gpu/tensor_core/totals.h"

namespace lissom::schedule::tensor_core {

using kernel::Expr;
using kernel::Scope;

Totals::Totals(const Worker& worker) : worker_(worker) {
  Loops& loops = worker.loops;
  const Plan& plan = worker.plan;
  if (plan.shares_moments()) {
    moments_ =
        loops.allocate("moments", DType::F32, {plan.parts, plan.rows, kPieceLanes}, Scope::Shared);
  }
  if (plan.parts == 1) return;
  const Shape shape = {plan.parts, plan.pieces / plan.tile.cluster, kWarpSize, kPieceLanes};
  partial_ =
      loops.allocate("partial", worker.contraction.dot.type().dtype, shape, Scope::Shared, 128);
  if (plan.tile.cluster == 1) return;
  received_ = kernel::address(loops.allocate("received", DType::U64, {1}, Scope::Shared, 8), {0});
  const Dim words = product(shape) + (moments_ ? product(moments_->shape) : 0);
  loops.when(equal(worker.thread, kWarpSize), [&] {
    loops.run("mbarrier_init", {received_}, {1});
    loops.run("mbarrier_expect", {received_, as_int(words * size_of(DType::F32))});
    loops.run("mbarrier_fence");
  });
}

void Totals::meet() const {
  if (!received_) return;
  worker_.loops.run("cluster_arrive");
  worker_.loops.run("cluster_wait");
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

void Totals::send(const kernel::Buffer& to, const Shape& at, const Expr& value,
                  const Dim& rank) const {
  if (!received_) return worker_.loops.store(to, at, value);
  worker_.loops.run("store_remote", {kernel::address(to, at), value, received_, as_int(rank)});
}

void Totals::share_moments(const Moments& moments, const Dim& part) const {
  const Tile& tile = worker_.plan.tile;
  for (int strip = 0; strip < tile.strips; ++strip) {
    const Expr twice = kernel::shuffle({moments.of_row(strip)}, {0, 1, 0, 1});
    const Dim row = (worker_.warp_strip + strip) * kStrip + worker_.lane / 4;
    // A row's four lanes take turns at the blocks of the cluster.
    for (int first = 0; first < tile.cluster; first += 4) {
      const Dim rank = first + worker_.lane % 4;
      worker_.loops.when(less(rank, tile.cluster) * equal(worker_.warp_panel, 0),
                         [&] { send(moments_, {part, row, 0}, twice, rank); });
    }
  }
}

Expr Totals::moments(const Place& place) const {
  if (!moments_) return own_moments_[place.number / 2 % own_moments_.size()];
  Expr total;
  for (int part = 0; part < worker_.plan.parts; ++part) {
    const Expr pair = kernel::load(moments_, {part, place.row - worker_.first_row, 0}, 2);
    total = worker_.loops.let("moments", total ? total + pair : pair);
  }
  return total;
}

void Totals::exchange(const Sums& sums) {
  const Tile& tile = worker_.plan.tile;
  const Dim part = worker_.rank * tile.depth_warps + worker_.warp_part;
  if (sums.moments && moments_) share_moments(*sums.moments, part);
  for (int strip = 0; sums.moments && !moments_ && strip < tile.strips; ++strip) {
    own_moments_.push_back(sums.moments->of_row(strip));
  }
  if (!partial_ && !moments_) return;
  for (int index = 0; partial_ && index < 2 * tile.strips * tile.panels; ++index) {
    const Dim piece = computed_piece(index);
    send(partial_, {part, piece / tile.cluster, worker_.lane, 0}, own_sum(sums, index),
         piece % tile.cluster);
  }
  if (received_) {
    worker_.loops.run("mbarrier_wait", {received_, as_int(0)});
  } else {
    worker_.loops.run("barrier");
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
