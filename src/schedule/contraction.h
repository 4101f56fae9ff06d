// Sees matmuls, convolutions and attention in blocks, whatever layouts and hooks they have.
#pragma once

#include "schedule/task.h"

namespace lissom::schedule {

// Indices that a template runs through as one, in row-major order.
struct Axes {
  Shape indices;
  Shape extents() const;
  Dim size() const { return product(extents()); }
  // Binds the indices to the parts of a position in [0, size()).
  void bind(const Dim& position, Bindings& bindings) const;
};

// The size to choose tiles for, which is at least 1.
int64_t likely(const Task& task, const Axes& axes);

// The reductions that are computed at every point of the block: those under no Choose or Lookup
// that need no other reduction's indices. Each comes after those that it uses.
std::vector<kernel::Expr> outer_reductions(const kernel::Block& block);

// A factor that is just an element of a parameter, converted to the factor's type, or else zero.
struct Access {
  kernel::Buffer buffer;  // The block's parameter.
  Shape indices;
  Dim offset;     // kernel::offset_in(buffer, indices).
  Dim condition;  // Where it fails the factor is zero, as in a convolution's padding.
};
std::optional<Access> as_access(const kernel::Expr& factor);

// A block with one Dot: result[batch, m, n] = sum over k of a[batch, m, k] * b[batch, k, n].
// A constant factor is always `b`. For a convolution, `k` is the window's axes and then the
// channel, `m` the pixels, `n` the filters, and `batch` the groups.
struct Contraction {
  Axes batch, m, n, k;
  kernel::Expr a, b;
  // The node in `stores` whose value the template provides.
  kernel::Expr dot;
  // The epilogue, in terms of batch, m and n. Use these rather than the block's own.
  std::vector<kernel::Store> stores;
};
// Gives nothing for batches of single columns, such as a depthwise convolution.
std::optional<Contraction> find_contraction(const kernel::Block& block);

// result[batch, query, width] = sum over key of softmax(logit) * v[batch, key, width], where
// `logit` is any function of scores = sum over depth of q[batch, query, depth] * k[batch, key,
// depth]. Each of query, key, depth and width has one index, or none if its size is 1.
struct Attention {
  Axes batch, query, key, depth, width;
  kernel::Expr q, k, v;
  kernel::Expr scores;  // The node in `logit` whose value the template provides.
  kernel::Expr logit;
  kernel::Expr result;  // The node in the block's stores whose value the template provides.
  bool guarded = false;
};
std::optional<Attention> find_attention(const kernel::Block& block);

}  // namespace lissom::schedule
