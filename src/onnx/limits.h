// What keeps a small file from taking all the time, stack or memory that there is.
#pragma once

#include "dim/dim.h"
#include "onnx/model.h"

namespace lissom::onnx {

inline constexpr int kDeepestNesting = 64;  // Of subgraphs and calls of functions.
inline constexpr int64_t kMostNodes = 1'000'000;
inline constexpr int64_t kLongestList = 256;        // Of sizes or axes that an input gives.
inline constexpr int64_t kMostAxes = 64;            // As in NumPy.
inline constexpr int64_t kLongestFormula = 10'000;  // Of a size, in its terms and factors.
// Of a tensor that the file does not hold, but tells how to make.
inline constexpr int64_t kMostMadeBytes = int64_t{1} << 30;

// Refuses a model that nests too deeply, or has too many nodes once its functions are inlined.
void refuse_large_expansion(const Model& model);
// The work on sizes grows with a power of the rank.
void refuse_high_rank(int64_t rank);
// Each node of a chain may double the formula of a size.
void refuse_long_formula(const Dim& size);

}  // namespace lissom::onnx
