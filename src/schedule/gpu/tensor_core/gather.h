// Finds the run-time factor's vectors in memory. This is what makes a convolution a matmul.
//
// An address is a row's part plus a term's part, and a vector lies in the padding if the row's mask
// and the term's have a bit in common. So each part is computed once, and a load costs an addition
// and a test whatever the window, its strides and its dilations.
#pragma once

#include "schedule/gpu/tensor_core/worker.h"

namespace lissom::schedule::tensor_core {

// Whether the factor is made of aligned vectors along the sum, at addresses of that form.
bool can_gather(const Contraction& contraction, const Access& access);

class Gather {
 public:
  // Offsets count vectors.
  struct Row {
    Dim index;
    Dim offset;
    Dim outside;  // A bit for each position along each axis of the window that is padding.
  };
  struct Term {
    Bindings axes;
    Dim offset;
    Dim taps;  // The bit of its position along each axis.
    Dim exists;
  };
  struct Source {
    Dim position;  // In buffer().
    Dim wanted;    // Where this fails the vector is zeros.
  };

  // A barrier must come between this and row().
  Gather(const Worker& worker, const Access& access);

  const kernel::Buffer& buffer() const { return buffer_; }
  // All count from the block's first, and may lie past the end.
  Row row(const Dim& index) const;
  // Every `stride`th row of the block. Each eight lanes ask for the same, and share the work.
  std::vector<Row> rows_from(const Dim& first, int stride) const;
  Term term(const Dim& vector) const;
  Source source(const Row& row, const Term& term) const;

 private:
  struct MaskedAxis {
    Dim index;
    Dim inside;  // In terms of that index and the row's.
    int first_bit;
  };

  void split_condition(const Dim& condition);
  Row locate(const Dim& index) const;
  Row unpack(const Dim& index, const kernel::Expr& entry) const;
  void tabulate_rows();

  const Worker& worker_;
  kernel::Buffer buffer_;
  int vector_;
  Dim row_offset_;
  Dim term_offset_;
  std::vector<MaskedAxis> masked_;
  Dim unmasked_ = 1;  // The rest of the access's condition.
  bool rows_are_cheap_;
  kernel::Buffer table_;  // The offset and the mask of each row, if there is one.
};

}  // namespace lissom::schedule::tensor_core
