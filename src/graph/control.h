// Builds control flow from ordinary C++ functions, whose nodes may use any value made before them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/builder.h"

namespace lissom::graph {

// A tensor with that shape, in which each kUnknownSize is a new symbol.
Value narrow(Builder& build, Value x, Shape shape);
// A tensor of known rank with a new symbol for each unknown size, and any other value as it is.
Value settled(Builder& build, Value x);

// The settled result of one of the runtime's pure functions.
Value call_external(Builder& build, std::string function, std::vector<Value> operands, Type result,
                    Shape sizes = {}, std::vector<std::string> texts = {});

struct Case {
  Dim condition;
  Builder::Body body;
};

// The settled results of the case whose condition holds, as exactly one must. A body that throws an
// Error fails only the runs that come to it, unless all do. A body may be called twice.
std::vector<Value> choose(Builder& build, std::vector<Case> cases);

struct Iteration {
  std::vector<Value> carried;
  std::vector<Value> collected;
  Value go_on;  // One bool; if it is null, the loop does not stop early.
};
using LoopBody = std::function<Iteration(const Dim& index, const std::vector<Value>& carried)>;

// Gives the last carried values, and then the collected ones, each stacked along a new first axis.
// The body is called again, with looser types, for as long as it changes the carried ones.
std::vector<Value> loop(Builder& build, const Dim& count, const std::vector<Value>& initial,
                        const LoopBody& body);

// The same, but what is collected stays a sequence.
std::vector<Value> loop_into_sequences(Builder& build, const Dim& count,
                                       const std::vector<Value>& initial, const LoopBody& body);

// The items of a sequence, joined along one of their axes or along a new one. An empty sequence
// gives the sizes that its type has, and 0 for the others.
Value join_items(Builder& build, Value sequence, int64_t axis, bool is_new_axis,
                 const Dim& length = kUnknownSize);

}  // namespace lissom::graph
