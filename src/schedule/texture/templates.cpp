#include "schedule/texture/templates.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "kernel/texture.h"
#include "schedule/evaluator.h"
#include "schedule/generic.h"
#include "schedule/pack.h"
#include "schedule/texture/texels.h"

namespace lissom::schedule::texture {
namespace {

using kernel::Buffer;
using kernel::Expr;

constexpr int kThreads = 64;
constexpr int kSumsInThread = 16;

// What one thread computes: `width` lanes along one axis, at `rows` positions along another.
struct Tile {
  Dim lane_axis = 0;
  int width = 1;
  Dim row_axis = 0;
  int rows = 1;
};

bool writes_texture(const kernel::Store& store) { return store.buffer->is_texture(); }

// The lanes that fill a texel of each texture that the stores write.
std::optional<Tile> texel_tile(const Shape& axes, std::span<const kernel::Store> stores) {
  std::optional<Tile> tile;
  for (const kernel::Store& store : stores) {
    if (!writes_texture(store)) continue;
    const int lanes = kernel::texel_lanes(*store.buffer);
    const std::optional<Dim> axis = texel_axis(axes, store.indices, lanes);
    if (!axis || depends_on(store.guard, *axis)) return std::nullopt;
    if (tile && (tile->lane_axis != *axis || tile->width != lanes)) return std::nullopt;
    tile = {*axis, lanes};
  }
  return tile;
}

// Gives each tile a thread, and `compute` the point of each of its rows. Neighbouring threads have
// neighbouring texels.
void for_each_tile(Loops& loops, Shape axes, const Tile& tile,
                   const std::function<void(const std::vector<Point>&)>& compute) {
  std::erase(axes, tile.lane_axis);
  axes.push_back(tile.lane_axis);
  Shape extents = Axes{axes}.extents();
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i] == tile.lane_axis) extents[i] = extents[i] / tile.width;
    if (axes[i] == tile.row_axis) extents[i] = ceil_div(extents[i], tile.rows);
  }
  const Dim count = product(extents);
  const Dim number = loops.grid_index("block", ceil_div(count, kThreads)) * kThreads +
                     loops.thread_index(kThreads);
  loops.when(less(number, count), [&] {
    const Shape at = delinearize(loops.bind_index("tile", number, count), extents);
    Point first = {.lanes = Lanes(tile.width)};
    for (size_t i = 0; i < axes.size(); ++i)
      first.axes[axes[i]] = loops.bind_index("at", at[i], extents[i]);
    first.axes[tile.lane_axis] = first.axes[tile.lane_axis] * tile.width + first.lanes.index;
    std::vector<Point> points(tile.rows, first);
    for (int row = 0; tile.rows > 1 && row < tile.rows; ++row) {
      Dim& position = points[row].axes[tile.row_axis];
      position = position * tile.rows + row;
      const Dim& extent = tile.row_axis.extent();
      if (row > 0 && !is_multiple(extent, tile.rows)) points[row].guard = less(position, extent);
    }
    compute(points);
  });
}

// Up to `most` rows along the last of the axes that is not the lanes'.
Tile with_rows(Tile tile, const Task& task, Shape axes, int most) {
  std::erase(axes, tile.lane_axis);
  if (axes.empty()) return tile;
  tile.rows = static_cast<int>(std::clamp<int64_t>(task.estimate(axes.back().extent()), 1, most));
  if (tile.rows > 1) tile.row_axis = axes.back();
  return tile;
}

// Each step reads a texel of terms for each row, and a texel of columns for each of those terms.
class Products {
 public:
  Products(const Task& task, const Contraction& contraction, const Tile& tile)
      : loops_(task, "texture_matmul"),
        c_(contraction),
        tile_(tile),
        sum_{c_.dot.type().dtype, tile.width},
        depth_(terms_in_step()),
        weights_(pack()) {}

  Scheduled write(const Shape& axes) && {
    for_each_tile(loops_, axes, tile_, [&](const std::vector<Point>& points) {
      sums_ = loops_.allocate("sums", sum_.dtype, {tile_.rows, tile_.width}, kernel::Scope::Local);
      for (int row = 0; row < tile_.rows; ++row)
        loops_.store(sums_, {row, 0}, identity(kernel::Reducer::Sum, sum_));
      add_terms(points, {});
      for (int row = 0; row < tile_.rows; ++row) {
        Evaluator evaluator(loops_, points[row]);
        evaluator.provide(c_.dot, kernel::load(sums_, {row, 0}, tile_.width));
        for (const kernel::Store& store : c_.stores) evaluator.store(store);
      }
    });
    return std::move(loops_).finish();
  }

 private:
  int terms_in_step() const {
    if (c_.k.indices.empty()) return 1;
    const std::optional<Access> access = as_access(c_.a);
    const int lanes =
        access && access->buffer->is_texture() ? kernel::texel_lanes(*access->buffer) : 4;
    return static_cast<int>(std::gcd<int64_t>(lanes, known_factor(c_.k.indices.back().extent())));
  }

  // A layer for each batch, and a row for each term.
  Buffer pack() {
    const Task& task = loops_.task();
    if (tile_.width < 4 || tile_.lane_axis != c_.n.indices.back() ||
        size_of(c_.b.type().dtype) > 4 || !can_pack(task, c_))
      return nullptr;
    const int64_t terms = c_.k.size().value();
    const int64_t columns = c_.n.size().value();
    const Tensor packed = pack_weights(task, c_,
                                       {.batch_stride = terms * columns,
                                        .k_place = [&](int64_t k) { return k * columns; },
                                        .n_place = [](int64_t n) { return n; }});
    if (packed.count() == 0) return nullptr;
    const int64_t lanes = std::min(tile_.width, 16 / size_of(packed.dtype()));
    const Tensor::Sizes shape = {c_.batch.size().value(), terms, columns / lanes, lanes};
    return loops_.add_texture("weights", packed.reshaped(shape));
  }

  // `outer` has the positions along the first few axes of the terms.
  void add_terms(const std::vector<Point>& points, const Shape& outer) {
    const Shape& axes = c_.k.indices;
    if (outer.size() == axes.size()) return add_step(points, outer);
    const int step = outer.size() + 1 == axes.size() ? depth_ : 1;
    loops_.loop("step", axes[outer.size()].extent() / step, [&](const Dim& index) {
      Shape inner = outer;
      inner.push_back(index * step);
      add_terms(points, inner);
    });
  }

  Point at_term(Point point, const Shape& first, const Dim& after) const {
    for (size_t i = 0; i < first.size(); ++i) point.axes[c_.k.indices[i]] = first[i];
    if (!first.empty()) point.axes[c_.k.indices.back()] += after;
    return point;
  }

  Expr columns_at(const Point& point) {
    if (!weights_) return Evaluator(loops_, point).value(c_.b);
    const auto position = [&](const Axes& axes) {
      return substitute(linearize(substitute(axes.indices, point.axes), axes.extents()),
                        {{point.lanes.index, 0}});
    };
    const int lanes = kernel::texel_lanes(*weights_);
    std::vector<Expr> texels;
    for (int first = 0; first < tile_.width; first += lanes) {
      texels.push_back(kernel::load(
          weights_, {position(c_.batch), position(c_.k), (position(c_.n) + first) / lanes, 0},
          lanes));
    }
    return texels.size() == 1 ? texels[0] : join_lanes(std::move(texels));
  }

  void add_step(const std::vector<Point>& points, const Shape& first) {
    std::vector<Expr> columns(depth_);
    for (int term = 0; term < depth_; ++term) {
      columns[term] =
          loops_.let("columns", cast(columns_at(at_term(points[0], first, term)), sum_.dtype));
    }
    const Lanes lanes(depth_);
    for (int row = 0; row < tile_.rows; ++row) {
      Point point = at_term(points[row], first, lanes.index);
      point.lanes = lanes;
      point.axes.erase(tile_.lane_axis);
      const Expr terms =
          loops_.let("terms", cast(Evaluator(loops_, point).value(c_.a), sum_.dtype));
      Expr sum = kernel::load(sums_, {row, 0}, tile_.width);
      for (int term = 0; term < depth_; ++term)
        sum = sum + slice_lanes(terms, term) * columns[term];
      loops_.store(sums_, {row, 0}, sum);
    }
  }

  Loops loops_;
  const Contraction& c_;
  Tile tile_;
  kernel::Type sum_;
  int depth_;  // Terms in one step.
  Buffer weights_;
  Buffer sums_;
};

}  // namespace

std::optional<Scheduled> contraction(const Task& task) {
  if (!task.target.has_textures()) return std::nullopt;
  const std::optional<Contraction> c = find_contraction(task.block());
  if (!c || c->n.indices.empty()) return std::nullopt;
  const Dim& column = c->n.indices.back();
  const std::optional<Tile> lanes =
      std::ranges::any_of(c->stores, writes_texture)
          ? texel_tile(c->n.indices, c->stores)
          : Tile{column, static_cast<int>(std::gcd<int64_t>(4, known_factor(column.extent())))};
  if (!lanes) return std::nullopt;
  Shape axes;
  for (const Axes* group : {&c->batch, &c->m, &c->n})
    axes.insert(axes.end(), group->indices.begin(), group->indices.end());
  const int rows = std::clamp(kSumsInThread / lanes->width, 1, 4);
  return Products(task, *c, with_rows(*lanes, task, c->m.indices, rows)).write(axes);
}

std::optional<Scheduled> map(const Task& task) {
  const kernel::Block& block = task.block();
  if (std::ranges::none_of(block.stores, writes_texture)) return std::nullopt;
  const std::optional<Tile> lanes = texel_tile(block.axes, block.stores);
  if (!lanes) fail("kernel {}: no axis of its block runs through whole texels", task.kernel.name);
  const Shape axes = axes_in_store_order(task);
  // The windows of neighbouring pixels overlap, and share their loads.
  const bool slides = is_window(block);
  Loops loops(task, slides ? "texture_window" : "texture_map");
  for_each_tile(loops, axes, with_rows(*lanes, task, axes, slides ? 2 : 1),
                [&](const std::vector<Point>& points) {
                  for (const Point& point : points) Evaluator(loops, point).store_results();
                });
  return std::move(loops).finish();
}

}  // namespace lissom::schedule::texture
