// Which threads reach a statement. They share out the work of a tile operation there.
#pragma once

#include <unordered_set>

#include "dim/analysis.h"
#include "kernel/kernel.h"

namespace lissom::schedule::tiles {

inline constexpr int kWarp = 32;
inline constexpr int kWarpgroup = 128;

// Consecutive threads of a block. A CPU's task is a team of one.
struct Team {
  int first = 0;
  int size = 1;
  Dim rank;  // This thread's place in it.

  bool is_made_of(int unit) const { return first % unit == 0 && size % unit == 0; }
  bool operator==(const Team&) const = default;
};

// A copy follows each nested body.
class Reach {
 public:
  explicit Reach(const Dim& thread);

  void note(const kernel::Let& let);
  void note(const kernel::Bind& bind);
  Reach where(const Dim& condition) const;
  Reach inside(const kernel::For& loop) const;

  // These throw an Error if the threads cannot be told, or disagree.
  Team team() const;
  void expect_uniform(const kernel::Expr& value) const;

 private:
  bool may_vary(const kernel::Expr& value) const;
  bool is_uniform(const Dim& dim) const;
  Dim in_thread(const Dim& dim, int thread) const;

  Dim thread_;
  std::vector<int> active_;
  bool is_known_ = true;
  Bindings formulas_;                       // Of the symbols that were bound to sizes.
  std::unordered_set<std::string> opaque_;  // Other symbols and values that vary with the thread.
};

}  // namespace lissom::schedule::tiles
