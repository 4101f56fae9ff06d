// How a constant factor is packed for a GPU's plain arithmetic.
#pragma once

#include "schedule/pack.h"

namespace lissom::schedule::simt {

// [batch, panel, term, column in the panel]. Only a decoder's matrix has more than one panel: a
// block of its GEMV takes few columns, and memory is slow if those lie in short, distant runs.
struct Panels {
  static constexpr int64_t kDecoderWidth = 8;

  Panels(const Task& task, const Contraction& contraction)
      : terms(contraction.k.size().value()),
        width(task.is_decoder ? kDecoderWidth : ceil_div(contraction.n.size(), 4).value() * 4),
        columns(width == 0 ? 0 : divide_up(contraction.n.size().value(), width) * width) {}

  Dim place(const Dim& term, const Dim& column) const {
    if (width == columns) return term * width + column;
    return (column / width * terms + term) * width + column % width;
  }

  Packing packing() const {
    return {.batch_stride = terms * columns,
            .k_place = [*this](int64_t k) { return k * width; },
            .n_place = [*this](int64_t n) { return n / width * terms * width + n % width; }};
  }

  int64_t terms;
  int64_t width;    // Of a panel, in whole vectors of four.
  int64_t columns;  // With the padding.
};

}  // namespace lissom::schedule::simt
