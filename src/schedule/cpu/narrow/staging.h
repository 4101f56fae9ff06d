// Copies the factors of a product into a thread's scratch memory, as a Multiplier takes them.
#pragma once

#include "schedule/cpu/narrow/filled.h"
#include "schedule/cpu/narrow/multiplier.h"

namespace lissom::schedule::cpu {

// In elements. An odd number of cache lines spreads the rows of a tile over the cache's sets.
Dim stride_of_rows(const Multiplier& by, const Dim& depth);

// Each row of the first factor becomes one run along k, whatever windows and padding it is made of.
class RowCopier {
 public:
  RowCopier(Loops& loops, const Contraction& c, const FilledAccess& a, const Multiplier& by);

  // Whether it adds 128 to each i8, to make it a u8.
  bool shifts_sign() const { return a_.buffer->dtype == DType::I8 && by_.row_type == DType::U8; }

  // `at` has the axes of the batch. It also fills the row up to a whole step.
  void copy(Bindings at, const Dim& row, const kernel::Buffer& to, const Dim& start);

 private:
  using Piece = std::function<kernel::Expr(const Dim& first, int lanes, const Dim& count)>;

  size_t axes_in_a_run(bool is_inside) const;
  void copy_runs(const Bindings& at, bool is_inside, const kernel::Buffer& to, const Dim& start);
  void write_run(const kernel::Buffer& to, const Dim& start, const Dim& length, const Piece& piece);
  kernel::Expr converted(const kernel::Expr& elements) const;

  Loops& loops_;
  const Contraction& c_;
  const FilledAccess& a_;
  const Multiplier& by_;
  kernel::Expr fill_;
};

// For a second factor that is not packed at compile time. `at` has the axes of the batch.
void pack_panel(Loops& loops, const Contraction& c, const Multiplier& by, const Bindings& at,
                const Dim& first_column, const kernel::Buffer& to, const Dim& start);

}  // namespace lissom::schedule::cpu
