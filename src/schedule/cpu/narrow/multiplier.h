// The ways in which a CPU multiplies factors of 8 or 16 bits.
#pragma once

#include "schedule/cpu/tile.h"

namespace lissom::schedule::cpu {

// It takes rows of the first factor, and a panel of the second as [k / group, column, k % group].
struct Multiplier {
  enum class Kind : uint8_t {
    Floats,  // Halves, widened to f32.
    Pairs,   // Bytes, widened to i16. The instruction for pairs of bytes would saturate.
    Quads,   // u8 times i8, with VNNI.
    Tiles,   // Bytes or bf16, with AMX.
  };

  Kind kind;
  DType row_type;
  DType panel_type;
  int group;  // How many neighbours along k share a lane.
  int step;   // k is padded to a multiple of this, with zeros in the panel.
  Tile tile;
  int short_rows;  // A last tile with no more rows has code of its own.

  std::string_view name() const;
  double cycles_per_step() const;
};

// With AMX, for one or two tiles across.
Multiplier in_tiles(DType a, DType b, int across);

// For a product of these likely sizes. Only with packed weights can an i8 factor be made a u8.
struct Problem {
  DType a, b;
  int64_t m, n, k;
  bool is_packed;
};
std::optional<Multiplier> choose_multiplier(const kernel::Target& target, const Problem& problem);

struct TileFactors {
  kernel::Buffer rows;
  Dim first_row;  // In elements, as are the next two.
  Dim row_stride;
  kernel::Buffer panel;
  Dim panel_start;
  Dim steps;
  Sums::Vectors initial;  // If empty, the sums start at zero, as they must for tiles.
  // If given, it is called for each turn of the loop, with the number of steps before it and in it.
  std::function<void(const Dim& done, int steps)> each_turn;
};

// Writes the sums of at least the first `rows` rows of a tile to result[row, first_column +
// column].
void multiply(kernel::Builder& build, const Multiplier& by, const TileFactors& factors,
              const Dim& rows, const kernel::Buffer& result, const Dim& first_column = 0);

}  // namespace lissom::schedule::cpu
