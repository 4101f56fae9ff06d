// One thread of an attention kernel, and the parts of its work.
//
// Scores and sums lie in registers as in a tensor core's result: a tile is 16 queries by 8 keys or
// columns, of which a thread has four, two in its `row` and two in the row eight below.
#pragma once

#include "schedule/contraction.h"
#include "schedule/evaluator.h"
#include "schedule/gpu/attention/plan.h"

namespace lissom::schedule::flash {

struct Worker {
  Worker(Loops& loops, const Attention& attention, const Plan& plan);

  kernel::Buffer tiles(std::string_view name, int columns) const;
  // Of the block's batch, and of the last query in place of any beyond it.
  Bindings axes_of_query(const Dim& in_block) const;

  Loops& loops;
  const Attention& attention;
  const Plan& plan;

  Bindings batch;
  Dim first_query;  // Of the block.
  Dim thread;
  Dim lane;
  Dim row;         // lane / 4.
  Dim quad;        // lane % 4.
  Dim warp_query;  // The warp's first, within the block.
  Dim key_warp;    // Among the warps that share their queries.
};

// The block's queries, and a ring of keys and values, in shared memory. Padding is zero.
class Factors {
 public:
  explicit Factors(const Worker& worker);

  // These start copies, which the caller commits and waits for.
  void fetch_queries() const;
  void fetch_step(const Dim& step) const;
  // The row of `keys` and `values` that has the warp's first key.
  Dim warp_row(const Dim& step) const;

  // For warpgroups, keys and values are swizzled, and cut into bands: [band, row, column].
  kernel::Buffer queries, keys, values;
  static Shape position(const kernel::Buffer& buffer, const Dim& row, const Dim& column);

 private:
  struct Source {
    const kernel::Expr& factor;
    const Axes& rows;
    const Axes& columns;
    int padded_columns;
  };
  void fetch(const Source& source, const Dim& first, int rows, const kernel::Buffer& to,
             const Dim& to_row) const;

  const Worker& worker_;
};

// The two matrix products of a step.
class Products {
 public:
  static std::unique_ptr<Products> make(const Worker& worker, const Factors& factors);
  virtual ~Products() = default;

  // Reads the queries into registers, once they have arrived.
  virtual void take_queries() const {}
  // Both add to their result. `first` is Factors::warp_row().
  virtual void score(const Dim& first, const kernel::Buffer& scores) const = 0;
  virtual void weigh(const Dim& first, const kernel::Buffer& weights,
                     const kernel::Buffer& sums) const = 0;
  // The first of the two columns that the thread has in a tile of the sums.
  virtual Dim column(const Dim& tile) const = 0;
  // From the thread's two columns in each of a pair of tiles, to four that are neighbours.
  struct Quartet {
    Dim column;
    kernel::Expr values;
  };
  virtual Quartet gather(const Dim& pair, const kernel::Expr& own) const = 0;
};

// The positive constant whose product with a score is the logit, if it is that simple.
std::optional<double> plain_scale(const Attention& attention);

// The softmax of keys that come a step at a time. Weights and sums are relative to the largest
// logit so far, and are scaled down when it grows.
class Softmax {
 public:
  explicit Softmax(const Worker& worker);

  // Loads what the logits of the warp's keys need besides their scores, such as a mask.
  void preload(const Dim& first_key);
  // Turns scores into weights.
  void step(const Dim& first_key, const kernel::Buffer& scores);
  // Merges the warps' sums, and runs the epilogue.
  void finish(const Products& products) const;

  kernel::Buffer sums;

 private:
  void finish_in_registers(const Products& products) const;
  void finish_from_shared(const kernel::Buffer& partials, const kernel::Buffer& scales) const;
  kernel::Expr quotient(const kernel::Expr& sum, const kernel::Expr& total) const;
  void apply_hook(const kernel::Buffer& scores);
  void mask_tail(const Dim& first_key, const kernel::Buffer& scores) const;
  void update(const Dim& strip, const kernel::Buffer& scores) const;
  kernel::Expr weight(const kernel::Expr& logit, const kernel::Expr& top) const;
  kernel::Expr across_quad(kernel::Reducer reducer, kernel::Expr value) const;
  kernel::Expr merge(const kernel::Buffer& partials, const kernel::Buffer& scales, const Dim& query,
                     const Dim& column, int lanes) const;

  const Worker& worker_;
  // With a plain scale, scores stand for the logits.
  std::optional<double> scale_;
  kernel::Buffer tops_;    // By strip and row.
  kernel::Buffer totals_;  // Of the thread's own weights.
  std::vector<Evaluator> hooks_;
};

}  // namespace lissom::schedule::flash
