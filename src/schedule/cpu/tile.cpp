#include "schedule/cpu/tile.h"

#include <algorithm>

#include "kernel/intrinsics.h"

namespace lissom::schedule::cpu {
namespace {

using kernel::Expr;

// Two multiply-adds start in each cycle and take four.
constexpr int kSumsInFlight = 8;
// Each row may need a general register for its address.
constexpr int kMostRows = 8;

// Loads cost a little even where they are not the limit, and each row is a stream of its own.
constexpr double kCyclesToLoadScalar = 0.25;
constexpr double kCyclesToLoadVector = 0.3;

}  // namespace

double step_cost(const Tile& tile) {
  return step_cycles(tile) + kCyclesToLoadScalar * tile.rows + kCyclesToLoadVector * tile.vectors;
}

Expr multiply_add(const Expr& a, const Expr& b, const Expr& sum) {
  return is_float(sum.type().dtype) ? fma(a, b, sum) : a * b + sum;
}

double step_cycles(const Tile& tile) {
  return std::max({tile.rows * tile.vectors, tile.rows + tile.vectors, kSumsInFlight}) / 2.0;
}

Tile tallest_tile(const kernel::Target& target, int vectors, DType dtype) {
  // One register holds the scalar, and without fused multiply-add another holds the product.
  const int available = target.registers - (target.architecture >= 3 && is_float(dtype) ? 1 : 2);
  return {std::min(available / vectors - 1, kMostRows), vectors,
          target.vector_bytes / size_of(dtype), dtype};
}

Tile choose_tile(const kernel::Target& target, int64_t columns, DType dtype) {
  std::vector<Tile> tiles;
  for (int vectors = 1; vectors <= kMostVectors; ++vectors) {
    tiles.push_back(tallest_tile(target, vectors, dtype));
  }
  return std::ranges::min(tiles, {}, [&](const Tile& tile) {
    return static_cast<double>(divide_up(columns, tile.columns())) * step_cost(tile) / tile.rows;
  });
}

Tile fit_rows(const Tile& tile, int64_t rows) {
  std::vector<Tile> tiles;
  for (int count = tile.rows; count > 0; --count) tiles.push_back(tile.with_rows(count));
  return std::ranges::min(tiles, {}, [&](const Tile& each) {
    return static_cast<double>(divide_up(rows, each.rows)) * step_cost(each);
  });
}

Packing panel_packing(const Contraction& contraction, int64_t width) {
  const int64_t panel_size = contraction.k.size().value() * width;
  return {.batch_stride = divide_up(contraction.n.size().value(), width) * panel_size,
          .k_place = [=](int64_t k) { return k * width; },
          .n_place = [=](int64_t n) { return n / width * panel_size + n % width; }};
}

Run::Run(kernel::Builder& build, const Dim& total, const Dim& parts, const Dim& index)
    : first(build.bind("first", index * total / parts)),
      count(build.bind("count", max((index + 1) * total / parts - first, 0))) {}

Dim follows_sibling(kernel::Builder& build) {
  const Dim& sibling = build.kernel().grid[0];
  if (sibling.extent() == 1) return 0;
  return less(0, sibling) *
         build.bind("follows", kernel::intrinsic("follows_previous_task"), {0, 1});
}

void prefetch(kernel::Builder& build, const kernel::Buffer& buffer, const Dim& first,
              int64_t count) {
  for (int64_t line = 0; line < count; line += kCacheLine * 4 / size_of(buffer->dtype)) {
    build.run("prefetch", {kernel::address(buffer, {first + line})}, {2});
  }
}

// Where each vector is a cache line, a tile takes them faster than the processor's own prefetching
// brings them from the second-level cache.
Expr read_panel(kernel::Builder& build, const Tile& tile, const kernel::Buffer& panels,
                const Dim& offset, const Dim& depth) {
  constexpr int64_t kStepsAhead = 8;
  constexpr int64_t kStepsThatStayCached = 64;
  if (tile.lanes * size_of(panels->dtype) == kCacheLine * size_of(DType::F32) && tile.vectors > 1 &&
      !prove_less(depth, kStepsThatStayCached)) {
    const Expr later = kernel::address(panels, {offset + kStepsAhead * tile.columns()});
    build.run("prefetch", {later}, {1});
  }
  return kernel::load(panels, {offset}, tile.lanes);
}

Sums::Sums(kernel::Builder& build, const Tile& tile, const Dim& depth, const Vectors& initial)
    : build_(build),
      tile_(tile),
      depth_(depth),
      copies_(std::clamp(kSumsInFlight / (tile.rows * tile.vectors), 1, steps_per_turn(depth))),
      registers_(build.allocate("sums", tile.dtype, {copies_, tile.rows, tile.columns()},
                                kernel::Scope::Local)) {
  build.unrolled("copy", copies_, [&](const Dim& copy) {
    build.unrolled("row", tile.rows, [&](const Dim& row) {
      build.unrolled("vector", tile.vectors, [&](const Dim& vector) {
        build.store(registers_, {copy, row, vector * tile.lanes},
                    kernel::constant(tile.vector_type(), 0));
      });
    });
  });
  if (!initial) return;
  each_vector([&](int row, int vector) {
    build.store(registers_, {0, row, vector * tile.lanes}, initial(row, vector));
  });
}

int Sums::steps_per_turn(const Dim& depth) {
  for (const int steps : {4, 3, 2}) {
    if (is_multiple(depth, steps)) return steps;
  }
  return 1;
}

void Sums::add(const Factors& factors) {
  const int steps = steps_per_turn(depth_);
  build_.loop("turn", depth_ / steps, [&](const Dim& turn) {
    if (factors.each_turn) factors.each_turn(turn);
    build_.unrolled("step", steps, [&](const Dim& index) {
      step(factors, turn * steps + index, index % copies_);
    });
  });
}

void Sums::step(const Factors& factors, const Dim& k, const Dim& copy) {
  std::vector<Expr> b(tile_.vectors);
  for (int vector = 0; vector < tile_.vectors; ++vector) {
    b[vector] = build_.let("b", kernel::cast(factors.b(vector, k), tile_.dtype));
  }
  Expr a;
  each_vector([&](int row, int vector) {
    if (vector == 0) {
      a = build_.let("a", kernel::splat(kernel::cast(factors.a(row, k), tile_.dtype), tile_.lanes));
    }
    const Shape at = {copy, row, vector * tile_.lanes};
    const Expr sum = kernel::load(registers_, at, tile_.lanes);
    build_.store(registers_, at, factors.multiply_add(a, b[vector], sum));
  });
}

void Sums::store(const kernel::Buffer& buffer, const std::function<Shape(int)>& place) {
  each_vector([&](int row, int vector) {
    const auto part = [&](int copy) {
      return kernel::load(registers_, {copy, row, vector * tile_.lanes}, tile_.lanes);
    };
    Expr sum = part(0);
    for (int copy = 1; copy < copies_; ++copy) sum = sum + part(copy);
    Shape at = place(row);
    at.back() += vector * tile_.lanes;
    build_.store(buffer, std::move(at), sum);
  });
}

void Sums::each_vector(const std::function<void(int, int)>& visit) const {
  for (int row = 0; row < tile_.rows; ++row) {
    for (int vector = 0; vector < tile_.vectors; ++vector) visit(row, vector);
  }
}

}  // namespace lissom::schedule::cpu
