// Queries times keys, and weights times values.
#include "kernel/intrinsics.h"
#include "schedule/gpu/attention/worker.h"

namespace lissom::schedule::flash {
namespace {

using kernel::Buffer;
using kernel::Expr;
using kernel::intrinsic;

class TensorCoreProducts : public Products {
 public:
  TensorCoreProducts(const Worker& worker, const Factors& factors)
      : worker_(worker),
        plan_(worker.plan),
        loops_(worker.loops),
        factors_(factors),
        vector_(kChunkBytes / size_of(plan_.dtype)),
        terms_(2 * vector_),
        queries_(loops_.allocate("held", plan_.dtype, {plan_.depth / terms_, plan_.strips, vector_},
                                 kernel::Scope::Local)) {}

  void take_queries() const override {
    loops_.unrolled("depth", plan_.depth / terms_, [&](const Dim& depth) {
      loops_.unrolled("strip", plan_.strips, [&](const Dim& strip) {
        const Dim row = worker_.warp_query + strip * kStrip;
        loops_.store(queries_, {depth, strip, 0},
                     rounded(square(factors_.queries, row, depth * terms_, false)));
      });
    });
  }

  void score(const Dim& first, const Buffer& scores) const override {
    const Dim& lane = worker_.lane;
    loops_.unrolled("depth", plan_.depth / terms_, [&](const Dim& depth) {
      loops_.unrolled("pair", plan_.warp_keys / kStrip, [&](const Dim& pair) {
        const Expr place = address(factors_.keys, {first + pair * kStrip + lane / 16 * 8 + lane % 8,
                                                   depth * terms_ + lane / 8 % 2 * vector_});
        multiply([&](const Dim& strip) { return load(queries_, {depth, strip, 0}, vector_); },
                 intrinsic("load_matrix", {place}, {4, 0}), scores, pair);
      });
    });
  }

  void weigh(const Dim& first, const Buffer& weights, const Buffer& sums) const override {
    loops_.unrolled("keys", plan_.warp_keys / terms_, [&](const Dim& keys) {
      const Buffer narrowed =
          loops_.allocate("narrowed", plan_.dtype, {plan_.strips, vector_}, kernel::Scope::Local);
      loops_.unrolled("strip", plan_.strips, [&](const Dim& strip) {
        loops_.store(narrowed, {strip, 0},
                     as_factor(load(weights, {strip, keys * (terms_ / 8), 0}, vector_)));
      });
      loops_.unrolled("pair", plan_.width / kStrip, [&](const Dim& pair) {
        multiply([&](const Dim& strip) { return load(narrowed, {strip, 0}, vector_); },
                 values(first + keys * terms_, pair * kStrip), sums, pair);
      });
    });
  }

  Dim column(const Dim& tile) const override { return 8 * tile + 2 * worker_.quad; }

  // Of two neighbouring lanes, each takes one tile.
  Quartet gather(const Dim& pair, const Expr& own) const override {
    const Dim second = worker_.quad % 2;
    const auto pick = [&](const Expr& if_second, const Expr& if_first) {
      return select(second, if_second, if_first);
    };
    const Expr low = slice_lanes(own, 0, 2);
    const Expr high = slice_lanes(own, 2, 2);
    const Expr got = loops_.let("got", intrinsic("shuffle_xor", {pick(low, high)}, {1}));
    return {pair * kStrip + 8 * second + worker_.quad / 2 * 4,
            kernel::join_lanes({pick(got, low), pick(high, got)})};
  }

 protected:
  Expr rounded(const Expr& factor) const {
    return is_half(plan_.dtype) ? factor : intrinsic("round_to_tf32", {factor});
  }

  // In tf32 an mma wants terms q and q + 4 of a thread that has the weights of keys 2q and 2q + 1.
  // So these two number the keys in that order.
  Expr as_factor(const Expr& weights) const {
    return is_half(plan_.dtype) ? cast(weights, plan_.dtype)
                                : rounded(kernel::shuffle({weights}, {0, 2, 1, 3}));
  }

  Expr values(const Dim& key, const Dim& column) const {
    if (is_half(plan_.dtype)) return square(factors_.values, key, column, true);
    std::vector<Expr> words;
    words.reserve(4);
    for (int i = 0; i < 4; ++i) {
      words.push_back(load(factors_.values,
                           {key + 2 * worker_.quad + i % 2, column + i / 2 * 8 + worker_.row}));
    }
    return join_lanes(std::move(words));
  }

  // 16 rows of 32 bytes, as four matrices that go down and then across.
  Expr square(const Buffer& from, const Dim& row, const Dim& column, bool transposed) const {
    const Expr place =
        address(from, {row + worker_.lane % 16, column + worker_.lane / 16 * vector_});
    return intrinsic("load_matrix", {place}, {4, transposed ? 1 : 0});
  }

  // Adds each strip's `left` times both halves of `right` to a pair of its tiles.
  void multiply(const std::function<Expr(const Dim&)>& left, const Expr& right, const Buffer& tiles,
                const Dim& pair) const {
    const Expr both = loops_.let("right", rounded(right));
    loops_.unrolled("strip", plan_.strips, [&](const Dim& strip) {
      for (int half = 0; half < 2; ++half) {
        const Shape at = {strip, 2 * pair + half, 0};
        loops_.store(
            tiles, at,
            intrinsic("mma", {left(strip), slice_lanes(both, vector_ / 2 * half, vector_ / 2),
                              load(tiles, at, 4)}));
      }
    });
  }

  const Worker& worker_;
  const Plan& plan_;
  Loops& loops_;
  const Factors& factors_;
  int vector_;  // Elements in a thread's part of a first factor.
  int terms_;   // Of one product.
  Buffer queries_;
};

// A warp has one strip, and its first factors come from registers.
class WarpgroupProducts : public TensorCoreProducts {
 public:
  using TensorCoreProducts::TensorCoreProducts;

  void score(const Dim& first, const Buffer& scores) const override {
    const Buffer& keys = factors_.keys;
    multiply_into(scores, [&] {
      for (int depth = 0; depth < plan_.depth; depth += terms_) {
        loops_.run("warpgroup_mma",
                   {address(scores, {0, 0, 0}), load(queries_, {depth / terms_, 0, 0}, vector_),
                    address(keys, Factors::position(keys, first, depth))},
                   {plan_.warp_keys, 8 * keys->swizzle, keys->swizzle});
      }
    });
  }

  void weigh(const Dim& first, const Buffer& weights, const Buffer& sums) const override {
    const Buffer& values = factors_.values;
    const int band = values->swizzle / size_of(plan_.dtype);
    const Expr narrowed =
        loops_.let("narrowed", cast(load(weights, {0, 0, 0}, plan_.warp_keys / 2), plan_.dtype));
    multiply_into(sums, [&] {
      for (int key = 0; key < plan_.warp_keys; key += terms_) {
        for (int column = 0; column < plan_.width; column += band) {
          loops_.run("warpgroup_mma",
                     {address(sums, {0, column / 8, 0}), slice_lanes(narrowed, key / 2, vector_),
                      address(values, Factors::position(values, first + key, column))},
                     {band, 8 * values->swizzle, values->swizzle, 1});
        }
      }
    });
  }

 private:
  void multiply_into(const Buffer& tiles, const std::function<void()>& start) const {
    loops_.run("warpgroup_begin");
    start();
    loops_.run("warpgroup_commit");
    loops_.run("warpgroup_wait", {address(tiles, {0, 0, 0})}, {0});
  }
};

// A thread has four neighbouring columns in each pair of tiles of the sums.
class ScalarProducts : public Products {
 public:
  ScalarProducts(const Worker& worker, const Factors& factors)
      : worker_(worker), plan_(worker.plan), loops_(worker.loops), factors_(factors) {}

  void score(const Dim& first, const Buffer& scores) const override {
    loops_.loop("depth", plan_.depth / 4, [&](const Dim& depth) {
      const auto two_rows = [&](const Buffer& from, const Dim& row, int apart) {
        return loops_.let("rows", kernel::join_lanes({load(from, {row, 4 * depth}, 4),
                                                      load(from, {row + apart, 4 * depth}, 4)}));
      };
      std::vector<Expr> queries(plan_.strips);
      for (int strip = 0; strip < plan_.strips; ++strip) {
        queries[strip] =
            two_rows(factors_.queries, worker_.warp_query + strip * kStrip + worker_.row, 8);
      }
      loops_.unrolled("tile", plan_.warp_keys / 8, [&](const Dim& tile) {
        const Expr keys = two_rows(factors_.keys, first + 8 * tile + 2 * worker_.quad, 1);
        for (int strip = 0; strip < plan_.strips; ++strip) {
          for (int i = 0; i < 4; ++i) {
            add_product(scores, {strip, tile, 0},
                        kernel::shuffle({queries[strip]}, {i, i, i + 4, i + 4}),
                        kernel::shuffle({keys}, {i, i + 4, i, i + 4}));
          }
        }
      });
    });
  }

  // The threads of a quad have the weights of their rows between them, and pass them round.
  void weigh(const Dim& first, const Buffer& weights, const Buffer& sums) const override {
    loops_.loop("turn", 4, [&](const Dim& turn) {
      // Exchanges with the lanes 1, 3, 1 and 3 away bring the weights of those 0, 1, 2 and 3 away.
      const Dim owner = (worker_.quad + turn) % 2 + (worker_.quad / 2 + turn / 2) % 2 * 2;
      loops_.unrolled("tile", plan_.warp_keys / 8, [&](const Dim& tile) {
        for (int key = 0; key < 2; ++key) {
          add_row(first + 8 * tile + 2 * owner + key, sums, [&](const Dim& strip) {
            return kernel::shuffle({load(weights, {strip, tile, 0}, 4)},
                                   {key, key, key + 2, key + 2});
          });
        }
      });
      loops_.when(turn % 2, [&] { exchange(weights, 3); }, [&] { exchange(weights, 1); });
    });
  }

  Dim column(const Dim& tile) const override {
    return tile / 2 * kStrip + 4 * worker_.quad + tile % 2 * 2;
  }

  Quartet gather(const Dim& pair, const Expr& own) const override {
    return {column(2 * pair), own};
  }

 private:
  void add_product(const Buffer& tiles, const Shape& at, const Expr& a, const Expr& b) const {
    loops_.store(tiles, at, fma(a, b, load(tiles, at, 4)));
  }

  void add_row(const Dim& row, const Buffer& sums,
               const std::function<Expr(const Dim&)>& weight) const {
    loops_.unrolled("pair", plan_.width / kStrip, [&](const Dim& pair) {
      const Expr values = loops_.let("values", load(factors_.values, {row, column(2 * pair)}, 4));
      loops_.unrolled("strip", plan_.strips, [&](const Dim& strip) {
        add_product(sums, {strip, 2 * pair, 0}, weight(strip),
                    kernel::shuffle({values}, {0, 1, 0, 1}));
        add_product(sums, {strip, 2 * pair + 1, 0}, weight(strip),
                    kernel::shuffle({values}, {2, 3, 2, 3}));
      });
    });
  }

  void exchange(const Buffer& weights, int mask) const {
    loops_.unrolled("strip", plan_.strips, [&](const Dim& strip) {
      const Expr own = load(weights, {strip, 0, 0}, plan_.warp_keys / 2);
      loops_.store(weights, {strip, 0, 0}, intrinsic("shuffle_xor", {own}, {mask}));
    });
  }

  const Worker& worker_;
  const Plan& plan_;
  Loops& loops_;
  const Factors& factors_;
};

}  // namespace

std::unique_ptr<Products> Products::make(const Worker& worker, const Factors& factors) {
  if (worker.plan.warpgroups) return std::make_unique<WarpgroupProducts>(worker, factors);
  if (worker.plan.on_tensor_cores) return std::make_unique<TensorCoreProducts>(worker, factors);
  return std::make_unique<ScalarProducts>(worker, factors);
}

}  // namespace lissom::schedule::flash
