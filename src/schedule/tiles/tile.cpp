#include "schedule/tiles/tile.h"

#include "base/error.h"

namespace lissom::schedule::tiles {

using kernel::Scope;

Tile::Tile(const Expr& address, std::span<const int> sides)
    : buffer(address->buffer), start(address->dims), columns(sides.back()) {
  if (sides.size() > 1) rows = sides.front();
}

Shape Tile::at(const Dim& row, const Dim& column) const {
  Shape indices = start;
  indices.back() += column;
  if (rows > 1) indices[indices.size() - 2] += row;
  return indices;
}

Dim Tile::has(const Dim& row, const Dim& column) const {
  if (!buffer->is_parameter()) return 1;
  const Shape indices = at(row, column);
  Dim inside = 1;
  for (size_t i = 0; i < indices.size(); ++i) {
    inside *= less_equal(0, indices[i]) * less(indices[i], buffer->shape[i]);
  }
  return inside;
}

Expr Tile::load(const Dim& row, const Dim& column, int lanes) const {
  return kernel::load(buffer, at(row, column), lanes, has(row, column));
}

Expr Tile::address(const Dim& row, const Dim& column) const {
  return kernel::address(buffer, at(row, column));
}

void Tile::store(kernel::Builder& build, const Dim& row, const Dim& column,
                 const Expr& value) const {
  build.store(buffer, at(row, column), cast(value, buffer->dtype), has(row, column));
}

Dim Tile::has_vectors(int lanes) const {
  if (lanes == 1) return 1;
  const int bytes = lanes * size_of(buffer->dtype);
  if (columns % lanes != 0 || buffer->strides.back() != 1 ||
      buffer->alignment < std::min(bytes, 16)) {
    return 0;
  }
  if (buffer->swizzle != 0) return bytes <= 16 && is_multiple(start.back(), lanes) ? 1 : 0;
  Shape multiples = buffer->strides;
  multiples.back() = start.back();
  multiples.push_back(buffer->shape.back());
  std::unordered_set<Dim> seen;
  Dim holds = 1;
  for (const Dim& multiple : multiples) {
    if (seen.insert(multiple).second) holds *= equal(multiple % lanes, 0);
  }
  return holds;
}

bool Tile::is_swizzled() const {
  return buffer->swizzle != 0 && is_multiple(start[start.size() - 2], 8) &&
         is_multiple(start.back() * size_of(buffer->dtype), 32);
}

const Fragment& Site::fragment(const Buffer& buffer) const {
  const Fragment& found = fragments.at(buffer);
  if (found.team != team) fail("all the threads that declared {} must run it", buffer->name);
  return found;
}

void Site::in_one_thread(const std::function<void()>& work) const {
  build.when(equal(team.rank, 0), work);
}

void Site::share(const Dim& count, const std::function<void(const Dim&)>& work) const {
  constexpr int kMostUnrolled = 8;
  const auto turn = [&](const Dim& step) {
    const Dim number = step * team.size + team.rank;
    build.when(is_multiple(count, team.size) ? 1 : less(number, count),
               [&] { work(build.bind_index("item", number, count)); });
  };
  const Dim steps = ceil_div(count, team.size);
  if (target.is_gpu() && steps.is_constant() && steps.value() <= kMostUnrolled) {
    return build.unrolled("step", steps.value(), turn);
  }
  build.loop("step", steps, turn);
}

void Site::for_each_element(const Fragment& fragment, int run, const Visit& visit) const {
  if (!target.is_gpu()) {
    return build.loop("row", fragment.rows, [&](const Dim& i) {
      build.loop("column", fragment.columns / run,
                 [&](const Dim& j) { visit(i, run * j, {i, run * j}); });
    });
  }
  build.unrolled("band", fragment.registers->shape[0].value(), [&](const Dim& band) {
    build.unrolled("half", 2, [&](const Dim& half) {
      build.unrolled("eight", fragment.columns / 8, [&](const Dim& eight) {
        build.unrolled("odd", 2 / run, [&](const Dim& odd) {
          visit(row_in(fragment, band, half), 8 * eight + 2 * (team.rank % 4) + odd,
                {band, 4 * eight + 2 * half + odd});
        });
      });
    });
  });
}

void Site::publish(const Buffer& written) const {
  if (written->swizzle != 0 && target.has_clusters()) build.run("warpgroup_fence");
}

Fragment make_fragment(kernel::Builder& build, const kernel::Target& target, const Team& team,
                       const Buffer& declared) {
  constexpr int kMostElements = 1 << 16;
  const int64_t rows = declared->shape[0].constant().value_or(0);
  const int64_t columns = declared->shape[1].constant().value_or(0);
  if (rows < 1 || columns < 1 || rows * columns > kMostElements) {
    fail("a fragment has 1 to {} elements", kMostElements);
  }
  Shape held = declared->shape;
  if (target.is_gpu()) {
    const int band = team.size / kWarp * 16;
    if (!team.is_made_of(kWarp)) fail("a fragment must be declared by whole warps");
    if (rows % band != 0 || columns % 8 != 0) {
      fail("for {} threads, its rows must be a multiple of {} and its columns of 8", team.size,
           band);
    }
    held = {rows / band, columns / 2};
  }
  return {build.allocate(declared->name, DType::F32, held, Scope::Local), team,
          static_cast<int>(rows), static_cast<int>(columns)};
}

Dim row_in(const Fragment& fragment, const Dim& band, const Dim& half) {
  const Team& team = fragment.team;
  return 16 * (band * (team.size / kWarp) + team.rank / kWarp) + 8 * half + team.rank % kWarp / 4;
}

}  // namespace lissom::schedule::tiles
