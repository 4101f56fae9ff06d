// The micro-kernel that all CPU templates share: a tile of sums that stays in vector registers.
#pragma once

#include "schedule/pack.h"

namespace lissom::schedule::cpu {

inline constexpr int kCacheLine = 16;  // In f32 elements.
// The number of threads is not known until a model is loaded. Work is cut up to suit 1 to this
// many.
inline constexpr int64_t kManyThreads = 16;

inline constexpr int kMostVectors = 4;

// `rows` scalars times `vectors` vectors at each step.
struct Tile {
  int rows;
  int vectors;
  int lanes;
  DType dtype = DType::F32;  // Of the sums: one that can_sum() takes.

  int columns() const { return vectors * lanes; }
  kernel::Type vector_type() const { return {dtype, lanes}; }
  Tile with_rows(int count) const { return {count, vectors, lanes, dtype}; }
};

inline bool can_sum(DType dtype) { return dtype == DType::F32 || dtype == DType::I32; }
kernel::Expr multiply_add(const kernel::Expr& a, const kernel::Expr& b, const kernel::Expr& sum);

// The least that a step can take.
double step_cycles(const Tile& tile);
// That, and a charge for its loads.
double step_cost(const Tile& tile);

// The tallest tile of that many vectors that fits the registers.
Tile tallest_tile(const kernel::Target& target, int vectors, DType dtype = DType::F32);
// The tallest tile of the width that covers so many columns fastest.
Tile choose_tile(const kernel::Target& target, int64_t columns, DType dtype = DType::F32);
// The tile, no taller, that covers so many rows fastest.
Tile fit_rows(const Tile& tile, int64_t rows);

// Weights as [batch, panel, k, column], for panels of `width` columns.
Packing panel_packing(const Contraction& contraction, int64_t width);

// Part `index` of `total` things that are cut into `parts` nearly equal runs.
struct Run {
  Run(Dim start, Dim length) : first(std::move(start)), count(std::move(length)) {}
  Run(kernel::Builder& build, const Dim& total, const Dim& parts, const Dim& index);
  Dim first;
  Dim count;
};

// Whether this thread's last task differed from this one along the grid's first axis alone, so that
// shared buffers still hold what the two have in common.
Dim follows_sibling(kernel::Builder& build);

// Starts to fetch `count` elements from `first` on, which may lie outside the buffer.
void prefetch(kernel::Builder& build, const kernel::Buffer& buffer, const Dim& first,
              int64_t count);

// A tile's vector of weights, from a panel of `depth` steps that is read in order.
kernel::Expr read_panel(kernel::Builder& build, const Tile& tile, const kernel::Buffer& panels,
                        const Dim& offset, const Dim& depth);

// The sums of one tile.
class Sums {
 public:
  // Vector `vector` of a row, in the tile's type.
  using Vectors = std::function<kernel::Expr(int row, int vector)>;

  struct Factors {
    std::function<kernel::Expr(int row, const Dim& k)> a;     // A scalar.
    std::function<kernel::Expr(int vector, const Dim& k)> b;  // A vector.
    // If given, it is called once for each turn of the loop, which takes steps_per_turn() steps.
    std::function<void(const Dim& turn)> each_turn;
    // Narrow factors have their own, which sees several of them in each lane.
    std::function<decltype(cpu::multiply_add)> multiply_add = cpu::multiply_add;
  };

  // They start at zero unless `initial` is given. Each call of add() takes `depth` steps.
  Sums(kernel::Builder& build, const Tile& tile, const Dim& depth, const Vectors& initial = {});

  // Adds a(row, k) * b(vector, k) for each k in [0, depth).
  void add(const Factors& factors);
  // Writes the tile to `buffer`, whose elements for a row start at place(row).
  void store(const kernel::Buffer& buffer, const std::function<Shape(int row)>& place);

  static int steps_per_turn(const Dim& depth);

 private:
  void step(const Factors& factors, const Dim& k, const Dim& copy);
  void each_vector(const std::function<void(int row, int vector)>& visit) const;

  kernel::Builder& build_;
  Tile tile_;
  Dim depth_;
  int copies_;  // A small tile keeps several partial sums, so that no step waits for the last.
  kernel::Buffer registers_;
};

}  // namespace lissom::schedule::cpu
