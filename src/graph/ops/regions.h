// Control flow, which the host runs. A region is a function that sees the symbols around it, but
// no values other than its inputs. Sizes that only it knows are unknown in the types outside.
#pragma once

#include "graph/op.h"

namespace lissom::graph {

// Runs the first region whose condition holds; the last has none. The operands are the inputs of
// the first region, then those of the second, and so on. A result is `any` if no other type covers
// it.
struct If {
  static constexpr std::string_view name = "if";
  static constexpr bool on_host = true;
  Shape conditions;
  Regions regions;
  void fields(Fields& f) { f("when", conditions), f("then", regions); }
  bool has_effect() const;
  std::vector<Type> infer(TypeContext& cx) const;
};

// Runs its one region up to `count` times, with the symbol `index` counting from 0.
//
// The first `carried` outputs of an iteration are the first inputs of the next, and the operands
// are the inputs of the first. Further outputs are collected into sequences. With `may_stop` the
// last output is instead one bool, and the loop ends when that is false.
struct Loop {
  static constexpr std::string_view name = "loop";
  static constexpr bool on_host = true;
  Dim count;
  Symbols index;
  int64_t carried = 0;
  bool may_stop = false;
  Regions body;
  void fields(Fields& f) {
    f("count", count), f("index", index), f("carried", carried), f("may_stop", may_stop);
    f("body", body);
  }
  bool has_effect() const;
  std::vector<Type> infer(TypeContext& cx) const;
};

// The types of a region's outputs as they are seen outside it, where `hidden` is not bound either.
std::vector<Type> outer_types(const Function& region, const Shape& hidden = {});

}  // namespace lissom::graph
