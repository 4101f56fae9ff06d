// What the standard attention operators and ONNX Runtime's share. Queries, keys and values are
// [batch, heads, length, depth] here.
#pragma once

#include "onnx/context.h"

namespace lissom::onnx {

// What is added to the scores [batch, heads, queries, keys]. Its parts broadcast to that shape.
class ScoreBias {
 public:
  ScoreBias(Context& cx, DType dtype) : cx_(cx), dtype_(dtype) {}

  void add(Value term);
  // Adds minus infinity wherever the condition does not hold.
  void keep(Value condition);
  // Null if nothing was added.
  Value total() const;

 private:
  Context& cx_;
  DType dtype_;
  Value sum_;
  Value kept_;
};

struct AttentionOptions {
  Value bias;
  std::optional<double> scale;  // By default 1 / sqrt(depth).
  double softcap = 0;
  bool may_hide_all = false;  // A query that sees no key then gives zeros.
  bool keeps_stages = false;
};

struct Attended {
  Formula output;
  // If they were asked for, the scores when scaled, capped, biased and turned into weights.
  std::vector<Value> stages;
};

// There may be fewer heads of keys and values than of queries.
Attended attend(Context& cx, Formula q, Formula k, Formula v, AttentionOptions options);

// The keys or values of an input, if it is there, and then the fresh ones.
Formula after_past(Context& cx, int past_input, Formula fresh);

// Rotates pairs among the first 2 * n elements of each head, given cos and sin [batch, length, n].
Formula rotate(Context& cx, Formula x, Value cos, Value sin, bool is_interleaved);
// The rows of an input [positions, n] at places[batch, length].
Formula rows_at(Context& cx, int table_input, Value places);

}  // namespace lissom::onnx
