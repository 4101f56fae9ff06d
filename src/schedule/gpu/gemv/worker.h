// One thread of a GEMV kernel, and the parts of its work.
//
// A block takes a few bands of 8 columns through all of their terms, which its warps share out in
// chunks of 32. Within a chunk, lane 4 r + q has the terms from 8 q on of a band's column r.
#pragma once

#include <memory>

#include "schedule/evaluator.h"
#include "schedule/gemv.h"
#include "schedule/gpu/warp.h"

namespace lissom::schedule::streaming {

inline constexpr int kWarps = 8;  // Of most blocks.
inline constexpr int kBand = 8;
inline constexpr int kBandsInPanel = Gemv::kPanel / kBand;
inline constexpr int kChunk = 32;
inline constexpr int kTerms = 8;  // Of a lane, in a chunk.
inline constexpr int kQuarters = kChunk / kTerms;
inline constexpr int kMostRows = 16;  // That a tensor core takes at once.

struct Plan {
  DType dtype = DType::F32;  // Of the rows.
  int warps = kWarps;
  int rows = 1;   // Of a block. Further rows go to further blocks.
  int bands = 1;  // Of a block, for each dot.
  int dots = 1;
  int chunks = 1;
  // Whether tensor cores take the codes as they are, and the scales apply to their sums.
  bool multiplies_codes = false;
  int step_chunks = 1;     // The main loop takes so many in a step,
  int slots = 1;           // and shared memory holds the weights of so many steps.
  bool holds_rows = true;  // Whether it holds all terms of the rows, or only those of a step.

  int threads() const { return warps * kWarpSize; }
  int steps() const { return (chunks + step_chunks - 1) / step_chunks; }
  int all_bands() const { return dots * bands; }
  int held_terms() const { return (holds_rows ? chunks : step_chunks) * kChunk; }
  // From row to row in shared memory. The padding puts neighbouring rows in other banks.
  int pitch() const { return held_terms() / (2 * kChunk) * 2 * kChunk + 3 * kChunk; }
};

Plan choose_plan(const Task& task, const Gemv& gemv);

struct Worker {
  Worker(Loops& loops, const Gemv& gemv, const Plan& plan);

  // For one of the block's rows, guarded if there is no such row.
  Point point_of_row(const Dim& row) const;

  Loops& loops;
  const Gemv& gemv;
  const Plan& plan;

  Dim first_row;
  Dim first_band;  // Counted along `n`.
  Dim thread;
  Dim warp;
  Dim column;   // r.
  Dim quarter;  // q.
};

// The block's share of the matrix, on its way through shared memory.
class Matrix {
 public:
  explicit Matrix(const Worker& worker);

  // Of one band in one chunk.
  static int bytes(const Gemv& gemv);

  // Starts this thread's copies for a step.
  void request(const Dim& step) const;
  // The lane's terms in the plan's type. `held` counts from the first chunk in shared memory, and
  // `band` through those of all dots.
  kernel::Expr terms(const Dim& held, int band) const;
  // The lane's codes of a band, for a tensor core, and what belongs to their column. Halves and
  // their zero are raised by a power of two. From floats the zero is taken already.
  struct Factor {
    kernel::Expr codes, zero, scale;
  };
  Factor factor(const Dim& held, int band) const;
  // Which term each of those codes belongs to, if they are halves.
  static std::vector<int> order_of(const Codes& codes);
  // Where along `n` a column of one of the block's bands lies.
  Dim position(const Dim& band, const Dim& column) const;

 private:
  // One array of the matrix. A band has some lines of it in each chunk.
  struct Plane {
    // Gives the offset of a line, by its band in the matrix, its chunk and its number.
    using Locate = std::function<Dim(const Dim& band, const Dim& chunk, const Dim& line)>;
    kernel::Buffer source;
    kernel::Buffer shared;  // [chunk, band, line, element]
    Locate locate;
  };

  void add_plane(const kernel::Buffer& source, int lines, int length, Plane::Locate locate);
  void add_halves();
  void add_floats();
  void add_codes(const Codes& codes);
  void copy(const Plane& plane, int dot, const Dim& step, const Dim& index) const;
  void prepare_bases();
  kernel::Expr word(const Dim& held, int band, int number) const;
  kernel::Expr of_column(int plane, const Dim& held, int band) const;
  kernel::Expr zero(const Dim& held, int band) const;
  kernel::Expr whole_numbers(const Dim& held, int band) const;
  kernel::Expr raised_codes(const Dim& held, int band) const;
  kernel::Expr unpack(const Dim& held, int band) const;

  const Worker& worker_;
  bool is_interleaved_;  // Whether a band has every fourth column of its panel.
  Dim existing_columns_;
  Shape first_bands_;  // In the matrix, by dot.
  std::vector<Plane> planes_;
  kernel::Expr bases_;  // The bits of the floats that codes are put into.
};

// The block's rows in shared memory, and their statistics. A team of threads works on each.
class Rows {
 public:
  // It loads the constants that the rows need, so it is made before the wait.
  explicit Rows(const Worker& worker);

  // Each of these shows its results to other threads after the next barrier.
  void add_up();
  // `meanwhile` runs between the loads and the stores, if the rows are staged step by step.
  void stage(const Dim& first_term, const std::function<void()>& meanwhile = {});

  // The lane's terms of a row.
  kernel::Expr terms(const Dim& row, const Dim& held_chunk) const;
  void provide_statistics(Evaluator& evaluator, const Dim& row) const;

 private:
  using Batch = std::function<void(const Dim& first_round, int count)>;
  void in_batches(int terms, const Batch& batch) const;
  Dim term_in(const Dim& round) const;
  Evaluator evaluator_at(const Dim& index, const Dim& term) const;
  kernel::Expr statistic(int number, const Dim& row) const;
  void provide_those_in(const kernel::Expr& value, Evaluator& evaluator, const Dim& row) const;
  kernel::Expr own_total(const kernel::Expr& statistic) const;

  const Worker& worker_;
  int team_;
  Dim row_;
  Dim member_;
  Point point_;
  kernel::Buffer staged_;
  kernel::Buffer totals_;         // [statistic, row, warp of the team]
  std::vector<Evaluator> early_;  // By round, if there are few.
};

// A warp's sums, for each of the block's rows and bands.
class Sums {
 public:
  using Terms = std::function<kernel::Expr(const Dim& row)>;  // The lane's.

  virtual ~Sums() = default;
  virtual void add(const Terms& terms_of, const Matrix& matrix, const Dim& held) const = 0;
  // To [warp, row, band, column].
  virtual void write(const kernel::Buffer& to) const = 0;
};

std::unique_ptr<Sums> make_sums(const Worker& worker);

}  // namespace lissom::schedule::streaming
