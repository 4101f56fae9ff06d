// Accesses to textures at a point.
#include <algorithm>
#include <numeric>

#include "kernel/texture.h"
#include "schedule/evaluator.h"

namespace lissom::schedule {

using kernel::Expr;

Expr Evaluator::load_texels(const Expr& node) {
  const kernel::Buffer texture = loops_.flat(node->buffer);
  const Shape at = substitute(node->dims, point_.axes);
  const Dim guard = point_.guard * substitute(node->guard, point_.axes);
  if (varies(guard)) return lane_by_lane(node);
  if (std::ranges::none_of(at, [&](const Dim& index) { return varies(index); }))
    return kernel::load(texture, at, 1, guard);

  const int width = std::gcd(point_.lanes.width, kernel::texel_lanes(*texture));
  const Dim lane = Dim::index("%part", width);
  std::vector<Expr> pieces;
  for (int first = 0; first < point_.lanes.width; first += width) {
    Shape piece = substitute(at, {{point_.lanes.index, first + lane}});
    piece.back() = piece.back() - lane;
    const auto depends = [&](const Dim& index) { return depends_on(index, lane); };
    if (std::ranges::any_of(piece, depends) || !is_multiple(piece.back(), width))
      return lane_by_lane(node);
    pieces.push_back(loops_.let("texel", kernel::load(texture, piece, width, guard)));
  }
  return pieces.size() == 1 ? pieces[0] : join_lanes(std::move(pieces));
}

// The template has seen to it that the lanes are those of one texel.
void Evaluator::store_texels(const kernel::Store& store, const Expr& values) {
  Shape at = substitute(store.indices, point_.axes);
  for (Dim& index : at) index = in_lane(index, 0);
  at.back() = 0;
  loops_.store(loops_.flat(store.buffer), at, values,
               point_.guard * substitute(store.guard, point_.axes));
}

}  // namespace lissom::schedule
