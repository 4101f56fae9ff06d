#include "schedule/gpu/tensor_core/staging.h"

namespace lissom::schedule::tensor_core {

using kernel::address;
using kernel::Expr;

Staging::Staging(const Worker& worker, const Matrices& matrices)
    : worker_(worker), matrices_(matrices) {
  Loops& loops = worker.loops;
  const Plan& plan = worker.plan;
  const int warps = plan.tile.teams * plan.warps;
  result_ = matrices.result.declare(loops);
  slabs_ = loops.allocate_swizzled("slabs", result_->dtype,
                                   {warps * plan.tile.slabs, box()[0], box()[1]});
  if (!matrices.residual) return;
  residual_ = matrices.residual.declare(loops);
  arrived_ = worker.make_mbarriers("arrived", warps, 1);
}

std::vector<int> Staging::box() const {
  return {worker_.plan.tile.strips * kStrip, worker_.plan.slab_panels() * kPanel};
}

Expr Staging::slab_address(int slab) const {
  const int held = worker_.plan.tile.slabs;
  return address(slabs_, {worker_.warp * held + slab % held, 0, 0});
}

Expr Staging::corner(const kernel::Buffer& view, const Matrix& matrix, int slab) const {
  return address(view, {worker_.first_row + worker_.warp_strip * kStrip,
                        matrix.first_column + worker_.first_panel * kPanel + slab * box()[1]});
}

void Staging::in_first_lane(const std::function<void()>& action) const {
  worker_.loops.when(equal(worker_.lane, 0), action);
}

void Staging::request_residual() const {
  if (!residual_) return;
  in_first_lane([&] {
    const Expr arrived = address(arrived_, {worker_.warp});
    const int bytes = box()[0] * box()[1] * size_of(slabs_->dtype);
    worker_.loops.run("tma_wait", {}, {0});
    worker_.loops.run("mbarrier_expect", {arrived, as_int(worker_.plan.slabs() * bytes)});
    for (int slab = 0; slab < worker_.plan.slabs(); ++slab) {
      worker_.loops.run("tma_load",
                        {slab_address(slab), corner(residual_, matrices_.residual, slab), arrived},
                        box());
    }
  });
}

void Staging::await_residual(const Dim& round) const {
  if (residual_)
    worker_.loops.run("mbarrier_wait", {address(arrived_, {worker_.warp}), as_int(round % 2)});
}

void Staging::open(int panel) const {
  if (residual_ || panel % worker_.plan.slab_panels() != 0) return;
  in_first_lane([&] { worker_.loops.run("tma_wait", {}, {worker_.plan.tile.slabs - 1}); });
  worker_.loops.run("warp_barrier");
}

void Staging::close(int panel) const {
  const Plan& plan = worker_.plan;
  if ((panel + 1) % plan.slab_panels() != 0) return;
  const int slab = panel / plan.slab_panels();
  worker_.loops.run("warpgroup_fence");
  worker_.loops.run("warp_barrier");
  // A box is cut off only at the parameter's edge, so one that is not wanted is moved beyond it.
  const Matrix& matrix = matrices_.result;
  Shape at = corner(result_, matrix, slab)->dims;
  if (matrix.first_column + plan.problem.columns < matrix.columns) {
    at[1] = select(less(at[1], matrix.first_column + plan.problem.columns), at[1], matrix.columns);
  }
  in_first_lane(
      [&] { worker_.loops.run("tma_store", {address(result_, at), slab_address(slab)}, box()); });
}

Shape Staging::position_of(const Place& place) const {
  const Plan& plan = worker_.plan;
  const int panel = place.number / 2 / plan.tile.strips;
  const int strip = place.number / 2 % plan.tile.strips;
  const Corner corner = corner_of_piece(worker_, place.number % 2);
  return {slab_address(panel / plan.slab_panels())->dims[0], strip * kStrip + corner.row,
          panel % plan.slab_panels() * kPanel + corner.column};
}

Expr Staging::residual_at(const Place& place) const {
  return kernel::load(slabs_, position_of(place), kPieceLanes);
}

void Staging::put(const Place& place, const Expr& results) const {
  worker_.loops.store(slabs_, position_of(place), results);
}

void Staging::drain() const {
  in_first_lane([&] { worker_.loops.run("tma_wait", {}, {0}); });
}

}  // namespace lissom::schedule::tensor_core
