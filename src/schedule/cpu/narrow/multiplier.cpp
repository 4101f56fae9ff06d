#include "schedule/cpu/narrow/multiplier.h"

#include "kernel/intrinsics.h"

namespace lissom::schedule::cpu {
namespace {

using kernel::Expr;
using Kind = Multiplier::Kind;

// An AMX register holds 16 rows of 64 bytes. Two by two of the eight hold sums.
constexpr int kTileRows = 16;
constexpr int kTileBytes = 64;
constexpr int kFirstRowTile = 4;
constexpr int kFirstPanelTile = 6;
constexpr double kCyclesPerTileProduct = 16;

Multiplier in_vectors(Kind kind, DType row_type, const kernel::Target& target,
                      const Problem& problem) {
  const int group = 4 / size_of(row_type);
  const DType sums = kind == Kind::Floats ? DType::F32 : DType::I32;
  const Tile tile = fit_rows(choose_tile(target, problem.n, sums), problem.m);
  return {kind, row_type, problem.b, group, group, tile, tile.rows / 3};
}

void multiply_vectors(kernel::Builder& build, const Multiplier& by, int rows,
                      const TileFactors& factors, const kernel::Buffer& result,
                      const Dim& first_column) {
  const Tile tile = by.tile.with_rows(rows);
  const kernel::Type elements = {by.row_type, tile.lanes * by.group};
  // Sums sees each lane's group of elements as one number.
  Sums::Factors hooks;
  hooks.a = [&](int row, const Dim& k) {
    const Dim place = factors.first_row + row * factors.row_stride + k * by.group;
    return bitcast(kernel::load(factors.rows, {place}, by.group), {tile.dtype});
  };
  hooks.b = [&](int vector, const Dim& k) {
    const Dim place = factors.panel_start + (k * tile.columns() + vector * tile.lanes) * by.group;
    const Expr packed = kernel::load(factors.panel, {place}, elements.lanes);
    return bitcast(by.kind == Kind::Quads ? packed : cast(packed, by.row_type), tile.vector_type());
  };
  const int steps = Sums::steps_per_turn(factors.steps);
  if (factors.each_turn)
    hooks.each_turn = [&](const Dim& turn) { factors.each_turn(turn * steps, steps); };
  if (by.kind != Kind::Floats) {
    hooks.multiply_add = [&](const Expr& a, const Expr& b, const Expr& sum) {
      const DType second = by.kind == Kind::Quads ? DType::I8 : DType::I16;
      return kernel::intrinsic("dot_lanes",
                               {bitcast(a, elements), bitcast(b, {second, elements.lanes}), sum});
    };
  }
  Sums sums(build, tile, factors.steps, factors.initial);
  sums.add(hooks);
  sums.store(result, [&](int row) { return Shape{row, first_column}; });
}

void multiply_tiles(kernel::Builder& build, const Multiplier& by, int rows,
                    const TileFactors& factors, const kernel::Buffer& result,
                    const Dim& first_column) {
  const auto each_tile = [&](const std::function<void(int sum, int down, int across)>& visit) {
    for (int down = 0; down < rows / kTileRows; ++down) {
      for (int across = 0; across < by.tile.vectors; ++across)
        visit(2 * down + across, down, across);
    }
  };
  const auto move = [&](std::string_view how, int tile, const kernel::Buffer& buffer, Shape at,
                        const Dim& stride) {
    const Expr bytes = kernel::size(stride * size_of(buffer->dtype));
    build.run(how, {address(buffer, std::move(at)), bytes}, {tile});
  };
  const int columns = by.tile.columns();
  each_tile([&](int sum, int, int) { build.run("amx_zero", {}, {sum}); });
  build.loop("step", factors.steps, [&](const Dim& step) {
    if (factors.each_turn) factors.each_turn(step, 1);
    each_tile([&](int sum, int down, int across) {
      const Dim row = factors.first_row + down * kTileRows * factors.row_stride + step * by.step;
      const Dim column = factors.panel_start + step * by.step * columns + across * by.step;
      std::vector<int> tiles = {sum, kFirstRowTile + down, kFirstPanelTile + across};
      if (across == 0) move("amx_load", tiles[1], factors.rows, {row}, factors.row_stride);
      if (down == 0) move("amx_load", tiles[2], factors.panel, {column}, columns * by.group);
      if (is_float(by.row_type)) return build.run("amx_dot_bf16", {}, tiles);
      for (const DType codes : {by.row_type, by.panel_type})
        tiles.push_back(is_signed(codes) ? 1 : 0);
      build.run("amx_dot_bytes", {}, tiles);
    });
  });
  each_tile([&](int sum, int down, int across) {
    move("amx_store", sum, result, {down * kTileRows, first_column + across * kTileRows},
         result->strides[0]);
  });
}

}  // namespace

std::string_view Multiplier::name() const {
  switch (kind) {
    case Kind::Floats: return "half";
    case Kind::Pairs: return "int8";
    case Kind::Quads: return "vnni";
    default: return "amx";
  }
}

double Multiplier::cycles_per_step() const {
  return kind == Kind::Tiles ? 2 * tile.vectors * kCyclesPerTileProduct : step_cycles(tile);
}

Multiplier in_tiles(DType a, DType b, int across) {
  const Tile tile = {2 * kTileRows, across, kTileRows, is_float(a) ? DType::F32 : DType::I32};
  return {Kind::Tiles, a, b, 4 / size_of(a), kTileBytes / size_of(a), tile, kTileRows};
}

std::optional<Multiplier> choose_multiplier(const kernel::Target& target, const Problem& problem) {
  // Vectors are as fast where a tile would be almost empty.
  constexpr int64_t kFewestForTiles = 8;
  const bool has_tiles = target.has_amx() && problem.k >= kFewestForTiles;
  const int across = problem.n > kTileRows ? 2 : 1;
  if (is_half(problem.a) && problem.a == problem.b) {
    if (has_tiles && problem.a == DType::BF16) return in_tiles(problem.a, problem.b, across);
    return in_vectors(Kind::Floats, DType::F32, target, problem);
  }
  if (!is_byte(problem.a) || !is_byte(problem.b)) return std::nullopt;
  if (has_tiles) return in_tiles(problem.a, problem.b, across);
  if (target.has_vnni() && problem.b == DType::I8 &&
      (problem.a == DType::U8 || problem.is_packed)) {
    return in_vectors(Kind::Quads, DType::U8, target, problem);
  }
  return in_vectors(Kind::Pairs, DType::I16, target, problem);
}

void multiply(kernel::Builder& build, const Multiplier& by, const TileFactors& factors,
              const Dim& rows, const kernel::Buffer& result, const Dim& first_column) {
  const auto write = by.kind == Kind::Tiles ? multiply_tiles : multiply_vectors;
  build.when(
      by.short_rows == 0 ? 0 : less_equal(rows, by.short_rows),
      [&] { write(build, by, by.short_rows, factors, result, first_column); },
      [&] { write(build, by, by.tile.rows, factors, result, first_column); });
}

}  // namespace lissom::schedule::cpu
