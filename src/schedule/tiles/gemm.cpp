// The tile operation `gemm`: by tcgen05, by wgmma, by mma, or by plain multiplications.
#include <algorithm>

#include "base/error.h"
#include "schedule/tiles/tile.h"

namespace lissom::schedule::tiles {
namespace {

using kernel::Scope;

constexpr int kTerms = 16;         // In one instruction of a tensor core.
constexpr int kMostColumns = 256;  // Of one wgmma or tcgen05 instruction.

struct Factors {
  Tile a;
  Tile b;

  int terms() const { return a.columns; }
  int swizzle() const { return a.buffer->swizzle; }
  bool suit_tensor_cores() const { return is_half(a.buffer->dtype) && terms() % kTerms == 0; }
  // Whether the tensor cores can read them from shared memory by themselves.
  bool have_descriptors() const {
    return suit_tensor_cores() && a.is_swizzled() && b.is_swizzled() &&
           swizzle() == b.buffer->swizzle;
  }
  bool have_matrices() const {
    const auto has = [](const Tile& tile) {
      return tile.buffer->scope == Scope::Shared && tile.has_vectors(8) == 1;
    };
    return suit_tensor_cores() && has(a) && has(b);
  }
};

void by_tcgen05(const Site& site, const Tile& c, const Factors& factors, const Expr& adds,
                const Expr& mbarrier) {
  if (!factors.have_descriptors() || c.rows != kWarpgroup || c.columns % 16 != 0 ||
      c.columns > kMostColumns) {
    fail(
        "into tensor memory it takes 128 rows, up to 256 columns and any terms in sixteens, and "
        "factors of a half type that start at a multiple of 8 rows in buffers of one swizzle");
  }
  const Expr sums = site.tensors.at(c.buffer) + kernel::size(c.start[1], DType::I32);
  site.in_one_thread([&] {
    site.build.run("tcgen05_fence");
    for (int k = 0; k < factors.terms(); k += kTerms) {
      site.build.run("tcgen05_mma",
                     {sums, factors.a.address(0, k), factors.b.address(0, k),
                      k == 0 ? adds : kernel::integer({DType::Bool}, 1)},
                     {c.columns});
    }
    site.build.run("tcgen05_commit", {mbarrier});
  });
}

void by_wgmma(const Site& site, const Fragment& c, const Factors& factors) {
  const int rows_in_band = site.team.size / 2;
  site.build.run("warpgroup_begin");
  site.build.unrolled("step", factors.terms() / kTerms, [&](const Dim& step) {
    site.build.unrolled("band", c.rows / rows_in_band, [&](const Dim& band) {
      const Dim row = band * rows_in_band + site.team.rank / kWarpgroup * 64;
      for (int j = 0; j < c.columns; j += kMostColumns) {
        site.build.run(
            "warpgroup_mma",
            {kernel::address(c.registers, {band, j / 2}), factors.a.address(row, kTerms * step),
             factors.b.address(j, kTerms * step)},
            {std::min(c.columns - j, kMostColumns), 8 * factors.swizzle(), factors.swizzle()});
      }
    });
  });
  site.build.run("warpgroup_commit");
  site.build.run("warpgroup_wait", {kernel::address(c.registers, {0, 0})}, {0});
}

void by_mma(const Site& site, const Fragment& c, const Factors& factors) {
  kernel::Builder& build = site.build;
  const int warps = site.team.size / kWarp;
  const Dim lane = site.team.rank % kWarp;
  const auto matrices = [&](const Tile& tile, const Dim& row, const Dim& column, int count) {
    return build.let("matrices",
                     kernel::intrinsic("load_matrix", {tile.address(row, column)}, {count, 0}));
  };
  build.loop("step", factors.terms() / kTerms, [&](const Dim& step) {
    build.unrolled("band", c.rows / (16 * warps), [&](const Dim& band) {
      const Dim top = 16 * (band * warps + site.team.rank / kWarp);
      const Expr a = matrices(factors.a, top + lane % 16, kTerms * step + lane / 16 * 8, 4);
      build.unrolled("eight", c.columns / 8, [&](const Dim& eight) {
        const Expr b =
            matrices(factors.b, 8 * eight + lane % 8, kTerms * step + lane / 8 % 2 * 8, 2);
        const Shape slot = {band, 4 * eight};
        build.store(c.registers, slot,
                    kernel::intrinsic("mma", {a, b, load(c.registers, slot, 4)}));
      });
    });
  });
}

void by_multiplying(const Site& site, const Fragment& c, const Factors& factors) {
  site.build.loop("term", factors.terms(), [&](const Dim& k) {
    site.for_each_element(c, 1, [&](const Dim& row, const Dim& column, const Shape& slot) {
      const std::vector<Expr> operands = {cast(factors.a.load(row, k), DType::F32),
                                          cast(factors.b.load(column, k), DType::F32),
                                          load(c.registers, slot)};
      site.build.store(c.registers, slot, kernel::apply(kernel::Function::Fma, operands));
    });
  });
}

void clear_unless(const Site& site, const Fragment& c, const Expr& adds) {
  const Dim keeps = adds->kind == kernel::ExprKind::Constant
                        ? Dim(adds->integer)
                        : site.build.bind("adds", adds, {0, 1});
  site.build.when(1 - keeps, [&] {
    site.for_each_element(c, 1, [&](const Dim& /*row*/, const Dim& /*column*/, const Shape& slot) {
      site.build.store(c.registers, slot, kernel::constant({}, 0));
    });
  });
}

}  // namespace

void expand_gemm(const Site& site, const kernel::ExprNode& call) {
  const std::vector<Expr>& operands = call.operands;
  const std::vector<int>& sides = call.picks;
  const Factors factors = {{operands[1], std::array{sides[0], sides[2]}},
                           {operands[2], std::array{sides[1], sides[2]}}};
  const bool has_choice = operands.size() > 3 && operands[3].type().dtype == DType::Bool;
  const Expr adds = has_choice ? operands[3] : kernel::integer({DType::Bool}, 1);
  if (operands[0]->buffer->scope == Scope::Tensor) {
    return by_tcgen05(site, {operands[0], std::span(sides).first(2)}, factors, adds,
                      operands.back());
  }
  const Fragment& c = site.fragment(operands[0]->buffer);
  clear_unless(site, c, adds);
  if (!site.target.has_warps()) return by_multiplying(site, c, factors);
  if (site.target.architecture == 90 && site.team.is_made_of(kWarpgroup) &&
      factors.have_descriptors()) {
    return by_wgmma(site, c, factors);
  }
  (factors.have_matrices() ? by_mma : by_multiplying)(site, c, factors);
}

}  // namespace lissom::schedule::tiles
