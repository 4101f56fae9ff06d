// A cluster takes a few queries that have the same keys, and each of its warps, a part, takes some
// of the keys. The parts' softmaxes are merged in each block, and then the blocks share out the
// result. No grid depends on the number of keys.
#pragma once

#include "schedule/contraction.h"
#include "schedule/evaluator.h"
#include "schedule/gpu/warp.h"

namespace lissom::schedule::split {

inline constexpr int kWarps = 8;
inline constexpr int kLanes = 8;  // Elements of a head that are loaded together.
inline constexpr int kPiece = 4;  // Elements of the result that are sent or merged together.

struct Softmax {
  kernel::Expr sums;  // Of the weighted values.
  kernel::Expr top;   // The logit whose weight is 1. It stays finite, so hidden keys weigh 0.
  kernel::Expr total;
};

// The kLanes elements of a factor from `first` on, or zeros if the point or the head has none.
kernel::Expr read_elements(Loops& loops, const kernel::Expr& factor, const Axes& along,
                           const Dim& first, Point point);

class Cluster {
 public:
  Cluster(Loops& loops, const Attention& attention, int most_queries);

  int queries() const { return count_; }
  const Dim& lane() const { return lane_; }
  const Dim& warp() const { return warp_; }
  const Dim& part() const { return part_; }
  int parts() const { return blocks_ * kWarps; }
  const Bindings& group() const { return group_; }
  // For one of its queries. If there is no such query, it is the last one under a guard that fails.
  Point point_of(const Dim& query) const;

  // Comes after all that may overlap the previous kernel.
  void wait_for_inputs();

  // Each part gives every piece of each query's sums, and its top and total.
  void give_sums(const Dim& query, const Dim& column, const kernel::Expr& piece);
  void give_total(const Dim& query, const Softmax& softmax, const Dim& guard);
  void merge_and_store();

 private:
  // A few neighbouring threads take a piece, and share out the softmaxes that they merge.
  struct Stage {
    int pieces = 0;
    int softmaxes = 0;
    int sharers = 1;
    Dim piece;
  };
  using Read = std::function<Softmax(const Dim& number)>;
  using Use = std::function<void(const Softmax& merged)>;

  Stage stage(int pieces, int softmaxes) const;
  void prepare_inbox();
  void prepare_epilogue(const Dim& piece);
  void merge(const Stage& stage, const Read& read, const Use& use);
  Softmax read_record(const Dim& warp);
  Softmax read_inbox(const Dim& rank);
  void send(const Softmax& softmax);
  void store(const Softmax& softmax);

  Loops& loops_;
  const Attention& a_;
  Axes queries_;
  int count_;
  int width_;
  int blocks_ = 1;
  Dim thread_, lane_, warp_, rank_, part_, first_query_;
  Bindings group_;
  Stage in_block_, in_cluster_;
  Point result_;            // The thread's piece.
  kernel::Buffer records_;  // [warp, query, the sums and then a piece with the top and the total]
  kernel::Buffer inbox_;    // [rank, piece, likewise]
  kernel::Expr received_;   // The mbarrier that counts the inbox's bytes.
};

// With plain arithmetic.
Scheduled write_with_teams(const Task& task, const Attention& attention);
// Gives nothing unless the factors are halves and the heads are not too large.
std::optional<Scheduled> write_with_tensor_cores(const Task& task, const Attention& attention);

}  // namespace lissom::schedule::split
