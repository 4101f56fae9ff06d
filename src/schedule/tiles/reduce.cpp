// The tile operation `reduce`: over the four threads that hold a fragment's row, over a warp, or in
// one thread.
#include "schedule/tiles/tile.h"

namespace lissom::schedule::tiles {
namespace {

// A running result in a register.
class Total {
 public:
  Total(kernel::Builder& build, kernel::Reducer reducer)
      : build_(build),
        reducer_(reducer),
        slot_(build.allocate("total", DType::F32, {1}, kernel::Scope::Local)) {
    build.store(slot_, {0}, kernel::identity(reducer, {}));
  }

  Expr value() const { return load(slot_, {0}); }
  void add(const Expr& term) const {
    build_.store(slot_, {0}, combine(reducer_, value(), cast(term, DType::F32)));
  }
  // Gives each of that many neighbouring threads the total of all.
  void pool(int threads) const {
    for (int mask = 1; mask < threads; mask *= 2)
      add(kernel::intrinsic("shuffle_xor", {value()}, {mask}));
  }

 private:
  kernel::Builder& build_;
  kernel::Reducer reducer_;
  Buffer slot_;
};

void reduce_registers(const Site& site, const Tile& to, const Fragment& from,
                      kernel::Reducer reducer) {
  kernel::Builder& build = site.build;
  build.unrolled("band", from.registers->shape[0].value(), [&](const Dim& band) {
    build.unrolled("half", 2, [&](const Dim& half) {
      const Total total(build, reducer);
      build.unrolled("eight", from.columns / 8, [&](const Dim& eight) {
        for (const int odd : {0, 1})
          total.add(load(from.registers, {band, 4 * eight + 2 * half + odd}));
      });
      total.pool(4);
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
    const Total total(site.build, reducer);
    columns.share(from.columns, [&](const Dim& column) {
      site.build.when(from.has(row, column),
                      [&] { total.add(load(from.buffer, from.at(row, column))); });
    });
    total.pool(width);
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
