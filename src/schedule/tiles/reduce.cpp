// The tile operation `reduce`: over the four threads that hold a fragment's row, over a warp, or in
// one thread.
#include "schedule/accumulator.h"
#include "schedule/tiles/tile.h"

namespace lissom::schedule::tiles {
namespace {

// Gives each of that many neighbouring threads the total of all.
void pool(const Accumulator& total, int threads) {
  for (int mask = 1; mask < threads; mask *= 2) {
    total.add(kernel::intrinsic("shuffle_xor", {total.value()}, {mask}));
  }
}

void reduce_registers(const Site& site, const Tile& to, const Fragment& from,
                      kernel::Reducer reducer) {
  kernel::Builder& build = site.build;
  build.unrolled("band", from.registers->shape[0].value(), [&](const Dim& band) {
    build.unrolled("half", 2, [&](const Dim& half) {
      const Accumulator total(build, reducer, {DType::F32});
      build.unrolled("eight", from.columns / 8, [&](const Dim& eight) {
        for (const int odd : {0, 1})
          total.add(load(from.registers, {band, 4 * eight + 2 * half + odd}));
      });
      pool(total, 4);
      build.when(equal(site.team.rank % 4, 0),
                 [&] { to.store(build, 0, row_in(from, band, half), total.value()); });
    });
  });
}

void reduce_memory(const Site& site, const Tile& to, const Tile& from, kernel::Reducer reducer) {
  const int width = site.team.is_made_of(kWarp) ? kWarp : 1;
  Site rows = site;
  rows.team = {0, site.team.size / width, site.team.rank / width};
  if (rows.team.size == 1) rows.team.rank = 0;
  Site columns = site;
  columns.team = {0, width, site.team.rank % width};
  rows.share(from.rows, [&](const Dim& row) {
    const Accumulator total(site.build, reducer, {DType::F32});
    columns.share(from.columns, [&](const Dim& column) {
      site.build.when(from.has(row, column), [&] {
        total.add(cast(load(from.buffer, from.at(row, column)), DType::F32));
      });
    });
    pool(total, width);
    columns.in_one_thread([&] { to.store(site.build, 0, row, total.value()); });
  });
}

}  // namespace

void expand_reduce(const Site& site, const kernel::ExprNode& call) {
  const Tile to(call.operands[0], std::span(call.picks).first(1));
  Tile from(call.operands[1], call.picks);
  if (from.buffer->scope == kernel::Scope::Fragment) {
    const Fragment& fragment = site.fragment(from.buffer);
    if (site.target.is_gpu()) return reduce_registers(site, to, fragment, call.reducer);
    from.buffer = fragment.registers;
  }
  reduce_memory(site, to, from, call.reducer);
}

}  // namespace lissom::schedule::tiles
