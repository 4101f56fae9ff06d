// Turns totals into the block's stores, with the loads that this takes issued long before.
#pragma once

#include "schedule/evaluator.h"
#include "schedule/gpu/tensor_core/staging.h"

namespace lissom::schedule::tensor_core {

// The loads that an epilogue always makes: those under no choice, lookup or reduction.
struct EpilogueLoads {
  explicit EpilogueLoads(const Contraction& contraction);

  std::vector<kernel::Expr> columns;   // Constants that are the same in all rows, such as a bias.
  std::vector<kernel::Expr> elements;  // The rest, such as a residual.
  int element_bytes = 0;               // Of those that differ along a row.
};

class Epilogue {
 public:
  Epilogue(const Worker& worker, std::span<const Place> places, const Staging* staging = nullptr);

  void load_columns();  // It may precede the wait.
  void load_elements();

  void store(const Totals& totals, const Sums& sums) const;

 private:
  // A place, or a part of one if the number of columns is not a multiple of four.
  struct Spot {
    Place place;
    Point point;
    std::vector<std::pair<kernel::Expr, kernel::Expr>> loaded;  // Nodes and their values.
  };

  Point point_at(const Dim& column) const;
  void write_results(Evaluator& evaluator, const Place& place) const;

  const Worker& worker_;
  const Staging* staging_;
  Lanes lanes_;
  std::vector<Spot> spots_;
  EpilogueLoads loads_;
};

}  // namespace lissom::schedule::tensor_core
