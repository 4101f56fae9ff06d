// A warp takes tiles of 16 keys, straight from memory into the registers that tensor cores read.
// The queries that share them, such as the heads of a group, are multiplied together.
//
// Sums do not mind the order of their terms, so lane 4 r + q loads whole vectors: of the keys 8
// elements from 8 q on in every 32, and of the values 8 from 8 r on in every 64. It gets the logits
// of query r for the keys from 4 q on, and the sums of the queries 2 q and 2 q + 1 for its values'
// columns.
//
// The settled keys of a decoder's cache are loaded while the previous kernel still runs.
#include <algorithm>
#include <limits>

#include "kernel/intrinsics.h"
#include "schedule/gpu/split/cluster.h"

namespace lissom::schedule::split {
namespace {

using kernel::Buffer;
using kernel::Expr;
using kernel::Function;
using kernel::Reducer;

constexpr int kTile = 16;
constexpr int kTiles = 2;    // That a warp holds at once.
constexpr int kOwnKeys = 4;  // Of a lane, in a tile.
constexpr int kMostQueries = 8;
constexpr int kDepthOfWarp = 4 * kLanes;
constexpr int kWidthOfWarp = 8 * kLanes;
constexpr int64_t kLargestHead = 2 * kWidthOfWarp;

// The first factor of a product, from four terms. Its other eight rows are zeros.
Expr first_rows(const Expr& terms) {
  const Expr zero = kernel::constant({terms.type().dtype}, 0);
  return kernel::shuffle({terms, zero}, {0, 1, 4, 4, 2, 3, 4, 4});
}

// The lane's vectors of the keys or of the values, for the tiles that it holds.
class Held {
 public:
  // A vector's key in its tile, and its first element.
  using Place = std::pair<Dim, Dim>;

  Held(Loops& loops, const Attention& attention, const Expr& factor, const Axes& along,
       std::vector<Place> places)
      : loops_(loops),
        a_(attention),
        factor_(factor),
        along_(along),
        places_(std::move(places)),
        held_(loops.allocate("held", factor.type().dtype, {kTiles, std::ssize(places_), kLanes},
                             kernel::Scope::Local)) {
    find_settled();
  }

  const Dim& settled_keys() const { return settled_keys_; }
  Expr vector(int tile, int number) const { return load(held_, {tile, number, 0}, kLanes); }

  void fill(int tile, const Bindings& group, const Dim& first_key, bool is_settled) const {
    for (int number = 0; number < places_.size(); ++number) {
      const auto& [key, first] = places_[number];
      Point point = {.axes = group, .guard = less(first_key + key, a_.key.size())};
      a_.key.bind(first_key + key, point.axes);
      loops_.store(held_, {tile, number, 0},
                   is_settled ? read_settled(point.axes, first)
                              : read_elements(loops_, factor_, along_, first, point));
    }
  }

 private:
  void find_settled() {
    const auto access = as_access(factor_);
    const auto& parts = loops_.task().settled;
    if (!access || !parts.contains(access->buffer) || access->condition != 1) return;
    const Dim& element = along_.indices[0];
    if (!loops_.target().has_dependent_launch() || access->buffer->alignment < 16 ||
        stride_of(access->offset, element) != 1 || !is_multiple(access->offset - element, kLanes)) {
      return;
    }
    const Shape& part = parts.at(access->buffer);
    Dim keys = a_.key.size();
    for (size_t axis = 0; axis < part.size(); ++axis) {
      if (part[axis] == access->buffer->shape[axis]) continue;
      if (access->indices[axis] != a_.key.indices[0]) return;
      keys = min(keys, part[axis]);
    }
    settled_keys_ = std::move(keys);
    offset_ = access->offset;
    settled_ = loops_.settled(access->buffer);
  }

  Expr read_settled(Bindings at, const Dim& first) const {
    along_.bind(first, at);
    return cast(load(settled_, {substitute(offset_, at)}, kLanes, less(first, along_.size())),
                factor_.type().dtype);
  }

  Loops& loops_;
  const Attention& a_;
  Expr factor_;
  const Axes& along_;
  std::vector<Place> places_;
  Buffer held_;
  Buffer settled_;
  Dim offset_;  // In that.
  Dim settled_keys_ = 0;
};

class TileWriter {
 public:
  TileWriter(const Task& task, const Attention& attention)
      : a_(attention),
        loops_(task, "attention_split_mma"),
        cluster_(loops_, a_, kMostQueries),
        row_(cluster_.lane() / 4),
        quarter_(cluster_.lane() % 4),
        query_{.axes = cluster_.point_of(row_).axes},
        chunks_(static_cast<int>(ceil_div(a_.depth.size(), kDepthOfWarp).value())),
        strips_(static_cast<int>(ceil_div(a_.width.size(), kWidthOfWarp).value())),
        keys_(loops_, a_, a_.k, a_.depth, key_places()),
        values_(loops_, a_, a_.v, a_.width, value_places()),
        state_(loops_.allocate("state", DType::F32, {sums() + 2}, kernel::Scope::Local)) {}

  Scheduled write() && {
    loops_.kernel().occupancy = chunks_ <= 2 && strips_ == 1 ? 2 : 1;
    const Dim settled = min(keys_.settled_keys(), values_.settled_keys());
    const auto is_settled = [&](int turn) {
      return settled == 0 ? 0 : less_equal(first_key(turn) + kTile, settled);
    };
    for (int turn = 0; turn < kTiles; ++turn) {
      loops_.when(is_settled(turn), [&] { fill(turn, turn, true); });
    }
    cluster_.wait_for_inputs();

    for (int chunk = 0; chunk < chunks_; ++chunk) {
      terms_.push_back(
          read_elements(loops_, a_.q, a_.depth, chunk * kDepthOfWarp + quarter_ * kLanes, query_));
    }
    for (int turn = 0; turn < kTiles; ++turn) {
      loops_.when((1 - is_settled(turn)) * has_keys(turn), [&] { fill(turn, turn, false); });
    }
    take_first(kTiles);
    take_later();
    give();
    cluster_.merge_and_store();
    return std::move(loops_).finish();
  }

 private:
  // One of the lane's keys.
  struct Logit {
    Dim exists;
    Evaluator hook;
  };

  int sums() const { return strips_ * 2 * kLanes; }
  Dim first_key(const Dim& turn) const {
    return (turn * cluster_.parts() + cluster_.part()) * kTile;
  }
  Dim has_keys(const Dim& turn) const { return less(first_key(turn), a_.key.size()); }

  // By half of the tile, and then by chunk.
  std::vector<Held::Place> key_places() const {
    std::vector<Held::Place> places(2 * chunks_);
    for (int i = 0; i < places.size(); ++i) {
      places[i] = std::pair(row_ / 2 * kOwnKeys + i / chunks_ * 2 + row_ % 2,
                            i % chunks_ * kDepthOfWarp + quarter_ * kLanes);
    }
    return places;
  }

  // By strip, and then by key.
  std::vector<Held::Place> value_places() const {
    std::vector<Held::Place> places(strips_ * kOwnKeys);
    for (int i = 0; i < places.size(); ++i) {
      places[i] = std::pair(quarter_ * kOwnKeys + i % kOwnKeys,
                            i / kOwnKeys * kWidthOfWarp + row_ * kLanes);
    }
    return places;
  }

  void fill(int tile, const Dim& turn, bool is_settled) {
    keys_.fill(tile, cluster_.group(), first_key(turn), is_settled);
    values_.fill(tile, cluster_.group(), first_key(turn), is_settled);
  }

  Softmax state() {
    return {loops_.let("sums", load(state_, {0}, sums())),
            loops_.let("top", load(state_, {sums()})),
            loops_.let("total", load(state_, {sums() + 1}))};
  }

  void keep(const Softmax& softmax) {
    loops_.store(state_, {0}, kernel::join_lanes({softmax.sums, softmax.top, softmax.total}));
  }

  // A short cache needs only the first few tiles, and skips the rest.
  void take_first(int tiles) {
    const Softmax none = {kernel::constant({DType::F32, sums()}, 0),
                          kernel::constant({}, std::numeric_limits<float>::lowest()),
                          kernel::constant({}, 0)};
    if (tiles == 0) return keep(none);
    loops_.when(
        has_keys(tiles - 1), [&] { keep(add(none, 0, tiles)); }, [&] { take_first(tiles - 1); });
  }

  void take_later() {
    const Dim left = a_.key.size() - first_key(kTiles);
    loops_.loop("step", max(ceil_div(left, kTiles * cluster_.parts() * kTile), 0),
                [&](const Dim& step) {
                  const Dim turn = kTiles + step * kTiles;
                  for (int tile = 0; tile < kTiles; ++tile) fill(tile, turn + tile, false);
                  keep(add(state(), turn, kTiles));
                });
  }

  Expr multiply(const Expr& a, const Expr& b, const Expr& sums) {
    return loops_.let("sums", kernel::intrinsic("mma", {a, b, sums}));
  }

  // For two of the lane's keys.
  Expr scores(int tile, int half) {
    Expr sums = kernel::constant({DType::F32, 4}, 0);
    for (int chunk = 0; chunk < chunks_; ++chunk) {
      const Expr key = keys_.vector(tile, half * chunks_ + chunk);
      for (const int i : {0, 4}) {
        sums = multiply(first_rows(slice_lanes(terms_[chunk], i, 4)), slice_lanes(key, i, 4), sums);
      }
    }
    return sums;
  }

  std::vector<Expr> logits(const Dim& turn, int tiles) {
    std::vector<Logit> keys;
    for (int i = 0; i < tiles * kOwnKeys; ++i) {
      const Dim key = first_key(turn + i / kOwnKeys) + quarter_ * kOwnKeys + i % kOwnKeys;
      Point point = query_;
      point.guard *= less(key, a_.key.size());
      a_.key.bind(key, point.axes);
      keys.push_back({point.guard, Evaluator(loops_, point)});
      keys.back().hook.preload(a_.logit, false);
    }
    std::vector<Expr> all;
    Expr pair;
    for (int i = 0; i < keys.size(); ++i) {
      if (i % 2 == 0) pair = scores(i / kOwnKeys, i % kOwnKeys / 2);
      auto& [exists, hook] = keys[i];
      hook.provide(a_.scores, slice_lanes(pair, i % 2));
      all.push_back(
          loops_.let("logit", select(exists, hook.value(a_.logit), identity(Reducer::Max, {}))));
    }
    return all;
  }

  // The values are the first factor, transposed, so the sums go by column and then by query.
  Expr add_values(const Expr& old, const Expr& weights, int tiles) {
    std::vector<Expr> all;
    for (int column = 0; column < strips_ * kLanes; column += 2) {
      Expr sums = slice_lanes(old, 2 * column, 4);
      for (int tile = 0; tile < tiles; ++tile) {
        std::vector<Expr> pairs(kOwnKeys);
        for (int key = 0; key < kOwnKeys; ++key) {
          const Expr vector = values_.vector(tile, column / kLanes * kOwnKeys + key);
          pairs[key] = slice_lanes(vector, column % kLanes, 2);
        }
        sums = multiply(kernel::shuffle(std::move(pairs), {0, 2, 1, 3, 4, 6, 5, 7}),
                        slice_lanes(weights, tile * kOwnKeys, kOwnKeys), sums);
      }
      all.push_back(sums);
    }
    return join_lanes(std::move(all));
  }

  // From a factor for query r, those for the lane's sums.
  Expr for_sums(const Expr& factor) {
    const Buffer factors =
        loops_.allocate("factors", DType::F32, {kWarps, kMostQueries}, kernel::Scope::Shared);
    loops_.store(factors, {cluster_.warp(), row_}, factor, equal(quarter_, 0));
    loops_.run("warp_barrier");
    const Expr pair = loops_.let("pair", load(factors, {cluster_.warp(), 2 * quarter_}, 2));
    loops_.run("warp_barrier");
    return join_lanes(std::vector(sums() / 2, pair));
  }

  // The total is that of the lane's own keys.
  Softmax add(const Softmax& old, const Dim& turn, int tiles) {
    const std::vector<Expr> all = logits(turn, tiles);
    Expr top = old.top;
    for (const Expr& logit : all) top = apply(Function::Max, {top, logit});
    top = across_lanes(loops_, Reducer::Max, top, 1, 4);
    Softmax now = {old.sums, top, old.total};
    if (!is_zero(old.sums)) {
      const Expr shrink = loops_.let("shrink", apply(Function::Exp, {old.top - top}));
      now = {loops_.let("sums", old.sums * for_sums(shrink)), top, old.total * shrink};
    }
    const Expr weights = loops_.let("weights", apply(Function::Exp, {join_lanes(all) - top}));
    for (int i = 0; i < all.size(); ++i) now.total = now.total + slice_lanes(weights, i);
    now.sums = add_values(now.sums, loops_.let("weights", cast(weights, a_.v.type().dtype)), tiles);
    return now;
  }

  void give() {
    Softmax own = state();
    for (int first = 0; first < strips_ * kLanes; first += kPiece) {
      const Dim column = first / kLanes * kWidthOfWarp + row_ * kLanes + first % kLanes;
      for (const int query : {0, 1}) {
        const int at = 2 * first + query;
        cluster_.give_sums(2 * quarter_ + query, column,
                           kernel::shuffle({own.sums}, {at, at + 2, at + 4, at + 6}));
      }
    }
    own.total = across_lanes(loops_, Reducer::Sum, own.total, 1, 4);
    cluster_.give_total(row_, own, equal(quarter_, 0));
  }

  const Attention& a_;
  Loops loops_;
  Cluster cluster_;
  Dim row_;      // r.
  Dim quarter_;  // q.
  Point query_;  // The last stands in for those that do not exist.
  int chunks_;   // Of the depth.
  int strips_;   // Of the width.
  Held keys_;
  Held values_;
  Buffer state_;
  std::vector<Expr> terms_;  // Of the query, by chunk.
};

}  // namespace

std::optional<Scheduled> write_with_tensor_cores(const Task& task, const Attention& attention) {
  const DType dtype = attention.q.type().dtype;
  const bool are_halves =
      is_half(dtype) && attention.k.type().dtype == dtype && attention.v.type().dtype == dtype;
  const int64_t head = std::max(attention.depth.size().value(), attention.width.size().value());
  if (!are_halves || head > kLargestHead) return std::nullopt;
  return TileWriter(task, attention).write();
}

}  // namespace lissom::schedule::split
