// The tile operation `copy`: by TMA, by cp.async, from tensor memory, or by loads and stores.
#include <algorithm>

#include "base/error.h"
#include "kernel/tma.h"
#include "schedule/tiles/tile.h"

namespace lissom::schedule::tiles {
namespace {

using kernel::Scope;

void copy_by_tma(const Site& site, const Tile& to, const Tile& from, const Expr& mbarrier) {
  const int bytes = to.rows * to.columns * size_of(to.buffer->dtype);
  site.in_one_thread([&] {
    site.build.run("mbarrier_expect", {mbarrier, kernel::integer({DType::I32}, bytes)});
    for (int row = 0; row < to.rows; row += kernel::kLongestBoxSide) {
      std::vector<int> box = {std::min(to.rows - row, kernel::kLongestBoxSide), to.columns};
      if (to.rows == 1) box.erase(box.begin());
      site.build.run("tma_load", {to.address(row, 0), from.address(row, 0), mbarrier}, box);
    }
  });
}

// Runs `move` with the widest vectors that suit the tiles, and with scalars for the sizes at which
// those are not aligned.
void with_vectors(const Site& site, std::span<const Tile> tiles, int widest,
                  const std::function<void(int lanes)>& move) {
  for (int lanes = widest;; lanes /= 2) {
    Dim suits = 1;
    for (const Tile& tile : tiles) suits *= tile.has_vectors(lanes);
    if (suits != 0) return site.build.when(suits, [&] { move(lanes); }, [&] { move(1); });
  }
}

void copy_in_memory(const Site& site, const Tile& to, const Tile& from) {
  const int element = std::max(size_of(to.buffer->dtype), size_of(from.buffer->dtype));
  const bool may_bypass = site.target.is_gpu() && site.team.is_made_of(kWarp) &&
                          to.buffer->scope == Scope::Shared && from.buffer->is_read_only() &&
                          to.buffer->dtype == from.buffer->dtype;
  with_vectors(site, std::array{to, from}, site.target.vector_bytes / element, [&](int lanes) {
    const bool bypasses_registers = may_bypass && lanes * element == 16;
    const int per_row = to.columns / lanes;
    site.share(int64_t{to.rows} * per_row, [&](const Dim& number) {
      const Dim row = number / per_row;
      const Dim column = number % per_row * lanes;
      if (!bypasses_registers)
        return to.store(site.build, row, column, from.load(row, column, lanes));
      const Expr exists = kernel::holds(from.has(row, column));
      site.build.run("copy_async", {to.address(row, column), from.address(row, column), exists},
                     {0});
    });
    if (!bypasses_registers) return;
    site.build.run("commit_copies");
    site.build.run("wait_copies", {}, {0});
  });
}

void load_fragment(const Site& site, const Fragment& to, const Tile& from) {
  const bool is_fragment = from.buffer->scope == Scope::Fragment;
  const auto move = [&](int lanes) {
    site.for_each_element(to, lanes, [&](const Dim& row, const Dim& column, const Shape& slot) {
      const Expr value = is_fragment ? load(site.fragment(from.buffer).registers, slot, lanes)
                                     : from.load(row, column, lanes);
      site.build.store(to.registers, slot, cast(value, DType::F32));
    });
  };
  with_vectors(site, {&from, 1}, 2, move);
}

void store_fragment(const Site& site, const Tile& to, const Fragment& from) {
  with_vectors(site, {&to, 1}, 2, [&](int lanes) {
    site.for_each_element(from, lanes, [&](const Dim& row, const Dim& column, const Shape& slot) {
      to.store(site.build, row, column, load(from.registers, slot, lanes));
    });
  });
}

// A warp can read only the quarter of the rows that its number in the block names.
void store_tensor(const Site& site, const Tile& to, const Tile& from) {
  constexpr int kColumnsAtOnce = 16;
  if (site.team.size != kWarpgroup || !site.team.is_made_of(kWarp) || from.rows != kWarpgroup ||
      from.columns % kColumnsAtOnce != 0) {
    fail("four warps copy from tensor memory, 128 rows of a multiple of {}", kColumnsAtOnce);
  }
  const Dim row = (site.team.rank + site.team.first) % kWarpgroup;
  site.build.run("tcgen05_fence");
  site.build.loop("part", from.columns / kColumnsAtOnce, [&](const Dim& part) {
    const Dim first = part * kColumnsAtOnce;
    const Dim offset = row / kWarp * (kWarp << 16) + from.start[1] + first;
    const Expr address = site.tensors.at(from.buffer) + kernel::size(offset, DType::I32);
    const Expr sums =
        site.build.let("sums", kernel::intrinsic("tcgen05_load", {address}, {kColumnsAtOnce}));
    with_vectors(site, {&to, 1}, 16 / size_of(to.buffer->dtype), [&](int lanes) {
      for (int j = 0; j < kColumnsAtOnce; j += lanes) {
        to.store(site.build, row, first + j, slice_lanes(sums, j, lanes));
      }
    });
  });
  site.build.run("tcgen05_fence");
}

}  // namespace

void expand_copy(const Site& site, const kernel::ExprNode& call) {
  const Tile to(call.operands[0], call.picks);
  const Tile from(call.operands[1], call.picks);
  if (call.operands.size() > 2) return copy_by_tma(site, to, from, call.operands[2]);
  if (from.buffer->scope == Scope::Tensor) {
    store_tensor(site, to, from);
  } else if (to.buffer->scope == Scope::Fragment) {
    load_fragment(site, site.fragment(to.buffer), from);
  } else if (from.buffer->scope == Scope::Fragment) {
    store_fragment(site, to, site.fragment(from.buffer));
  } else {
    copy_in_memory(site, to, from);
  }
  site.publish(to.buffer);
}

}  // namespace lissom::schedule::tiles
