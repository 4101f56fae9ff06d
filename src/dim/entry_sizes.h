// The sizes by which a decoder's compiled entries and the runtime understand each other.
#pragma once

#include "dim/dim.h"

namespace lissom {

// An entry has the caller's inputs and then two of its own. The first is empty, and its shape gives
// these sizes their values. The second is an i32[1] that holds `past`.
struct EntrySizes {
  static constexpr int kOwnInputs = 2;
  static constexpr size_t kLeastRank = 6;

  Dim past;      // The tokens in the caches before the run.
  Dim capacity;  // The tokens that they have room for.
  Dim kept;      // How many of the last tokens the outputs are for.
  Dim tokens;    // The new ones.
  Dim batch;
  Shape others;  // The further symbols of the caches.

  static EntrySizes of(const Shape& shape) {
    return {shape[1], shape[2], shape[3],
            shape[4], shape[5], {shape.begin() + kLeastRank, shape.end()}};
  }
  Shape shape() const {
    Shape all = {0, past, capacity, kept, tokens, batch};
    all.insert(all.end(), others.begin(), others.end());
    return all;
  }
};

}  // namespace lissom
