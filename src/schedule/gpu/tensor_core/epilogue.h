// Turns totals into the block's stores, with the loads that this takes issued long before.
#pragma once

#include "schedule/evaluator.h"
#include "schedule/gpu/tensor_core/totals.h"

namespace lissom::schedule::tensor_core {

class Epilogue {
 public:
  Epilogue(const Worker& worker, const std::vector<Place>& places);

  // Loads the constants that are the same in all rows, such as a bias. It may precede the wait.
  void load_columns();
  // Loads the rest, such as a residual.
  void load_elements();
  // Whether there are registers to hold those during the main loop.
  bool can_load_elements_early() const;

  void store(const Totals& totals, const Sums& sums) const;

 private:
  // A place, or a part of one if the number of columns is not a multiple of four.
  struct Spot {
    Place place;
    Point point;
    std::vector<std::pair<kernel::Expr, kernel::Expr>> loaded;  // Nodes and their values.
  };

  void find_loads();
  Point point_at(const Dim& column) const;

  const Worker& worker_;
  Lanes lanes_;
  std::vector<Spot> spots_;
  std::vector<kernel::Expr> column_loads_;
  std::vector<kernel::Expr> element_loads_;
};

}  // namespace lissom::schedule::tensor_core
