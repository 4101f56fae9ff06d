// How templates use a block's expressions as their prologue and epilogue hooks.
#pragma once

#include "schedule/task.h"

namespace lissom::schedule {

// The lanes of a vector, as an index that a point's axes may be bound in terms of.
struct Lanes {
  Lanes() = default;  // Scalars.
  explicit Lanes(int lanes, const std::optional<Dim>& active = {});

  Dim index = 0;
  int width = 1;
  Dim count = 1;  // How many of the first lanes exist (1 to all). GPUs take only full counts.
};

// A vector of points in a block's space, such as {i: row, j: 8 * column + lanes.index}.
struct Point {
  Bindings axes;
  Lanes lanes;
  Dim guard = 1;  // Where this fails, loads give zeros and nothing is stored. No lanes in it.
};

// Writes the statements that compute a block's expressions at one point. Accesses that are
// provably contiguous along the lanes (and on a GPU, aligned) become vector accesses, those that
// do not depend on the lanes become scalar ones, and the rest go lane by lane. Reductions become
// plain loops. So any expression works, and the usual ones are fast.
//
// It remembers what it has computed, so use it only while the builder stays inside the body in
// which it was first used.
class Evaluator {
 public:
  Evaluator(Loops& loops, Point point);

  // Says that the template has the node's value already: a scalar, or a vector of the lanes.
  void provide(const kernel::Expr& node, const kernel::Expr& value);

  // Computes ahead of time the parts of the node that need no reduction; with `constants_only`,
  // just those that read Constant parameters alone, which a GPU may do before its wait.
  void preload(const kernel::Expr& node, bool constants_only);

  // A vector of the lanes.
  kernel::Expr value(const kernel::Expr& node);
  void store(const kernel::Store& store);
  // Does all the stores of the task's block.
  void store_results();

 private:
  using Step = std::function<void(Evaluator&)>;
  using Filter = std::function<bool(const kernel::Expr&)>;

  kernel::Expr compute(const kernel::Expr& node);  // A scalar if it is the same in all lanes.
  kernel::Expr compute_new(const kernel::Expr& node);
  kernel::Expr load(const kernel::Expr& node);
  kernel::Expr load_texels(const kernel::Expr& node);
  void store_texels(const kernel::Store& store, const kernel::Expr& values);
  kernel::Expr choose(const kernel::Expr& node);
  kernel::Expr lookup(const kernel::Expr& node);
  kernel::Expr reduce(const kernel::Expr& node);
  kernel::Expr softmax_dot(const kernel::Expr& node);
  kernel::Expr lane_by_lane(const kernel::Expr& node);
  Evaluator at_lane(const Dim& lane) const;
  void over(std::span<const Dim> indices, const Step& step);
  void compute_parts(const kernel::Expr& node, Shape unbound, const Filter& wanted);
  bool varies(const Dim& dim) const { return depends_on(dim, point_.lanes.index); }
  bool varies(const kernel::Expr& node) const;
  Dim offset(const kernel::Buffer& buffer, const Shape& indices) const;
  Dim in_lane(const Dim& dim, const Dim& lane) const;
  int piece_width(const kernel::Buffer& buffer, const Dim& offset) const;

  Loops& loops_;
  Point point_;
  // Each entry holds its node too, so that no other node can take that address.
  std::unordered_map<const kernel::ExprNode*, std::pair<kernel::Expr, kernel::Expr>> known_;
};

}  // namespace lissom::schedule
