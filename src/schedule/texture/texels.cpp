#include "schedule/texture/texels.h"

#include <algorithm>

#include "kernel/walk.h"

namespace lissom::schedule::texture {

std::optional<Dim> texel_axis(const Shape& axes, const Shape& indices, int lanes) {
  const Dim lane = Dim::index("%lane", lanes);
  for (const Dim& axis : axes) {
    if (!depends_on(indices.back(), axis) || !is_multiple(axis.extent(), lanes)) continue;
    const Dim texel = axis.extent() == lanes ? 0 : Dim::index("%texel", axis.extent() / lanes);
    Shape at = substitute(indices, {{axis, texel * lanes + lane}});
    if (at.back() != lane) continue;
    at.pop_back();
    if (std::ranges::none_of(at, [&](const Dim& index) { return depends_on(index, lane); }))
      return axis;
  }
  return std::nullopt;
}

bool is_window(const kernel::Block& block) {
  constexpr int64_t kLongest = 256;
  const std::vector<kernel::Expr> reductions = outer_reductions(block);
  if (reductions.size() != 1 || reductions[0]->reducer > kernel::Reducer::Dot) return false;
  return Axes{reductions[0]->dims}.size().range().max <= kLongest &&
         std::ranges::all_of(block.axes,
                             [&](const Dim& axis) { return depends_on(reductions[0], axis); });
}

}  // namespace lissom::schedule::texture
