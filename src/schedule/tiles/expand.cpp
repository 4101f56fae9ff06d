#include "schedule/tiles/expand.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "kernel/admit.h"
#include "kernel/place.h"
#include "kernel/tiles.h"
#include "kernel/walk.h"
#include "schedule/tiles/tile.h"

namespace lissom::schedule {
namespace tiles {
namespace {

using kernel::Body;
using kernel::Scope;
using kernel::Statement;

// What messages call the statement, if it is about tiles; else nothing.
std::string tile_operation(const Statement& statement) {
  if (statement.as<kernel::Block>() != nullptr) return "a block";
  if (const auto* allocation = statement.as<kernel::Allocate>()) {
    return allocation->buffer->scope >= Scope::Fragment ? allocation->buffer->name : "";
  }
  const auto* effect = statement.as<kernel::Do>();
  if (effect == nullptr || !kernel::is_tile_operation(effect->call->name)) return "";
  return str("@{} to {}", effect->call->name, effect->call->operands[0]->buffer->name);
}

void set_places(std::span<Statement> statements, const std::string& place) {
  for (Statement& statement : statements) {
    if (statement.place.empty()) statement.place = place;
    if (auto* loop = std::get_if<kernel::For>(&statement)) set_places(loop->body, place);
    if (auto* branch = std::get_if<kernel::If>(&statement)) {
      set_places(branch->then, place);
      set_places(branch->otherwise, place);
    }
  }
}

class Expander {
 public:
  Expander(const kernel::Kernel& kernel, const kernel::Target& target)
      : kernel_(kernel), target_(target) {
    for (const Shape& symbols : {kernel.sizes, kernel.grid, {kernel.thread}}) take_names(symbols);
    for (const Buffer& parameter : kernel.parameters) names_.push_back(parameter->name);
    take_names(kernel.body);
  }

  Body run() {
    const Reach all(kernel_.thread);
    Body body = expand(kernel_.body, all);
    if (!allocated_.empty()) write(body, all, [&](const Site& site) { free_tensors(site); });
    return body;
  }

 private:
  Body expand(const Body& body, Reach reach) {
    Body result;
    for (const Statement& statement : body) {
      const size_t first = result.size();
      if (const auto* let = statement.as<kernel::Let>()) reach.note(*let);
      if (const auto* bind = statement.as<kernel::Bind>()) reach.note(*bind);
      if (const auto* loop = statement.as<kernel::For>()) {
        result.emplace_back(
            kernel::For{loop->index, loop->unrolled, expand(loop->body, reach.inside(*loop))});
      } else if (const auto* branch = statement.as<kernel::If>()) {
        const Dim fails = equal(branch->condition, 0);
        result.emplace_back(kernel::If{branch->condition,
                                       expand(branch->then, reach.where(1 - fails)),
                                       expand(branch->otherwise, reach.where(fails))});
      } else if (const std::string name = tile_operation(statement); !name.empty()) {
        with_context(str("{}: {}", place_of(kernel_, statement), name), [&] {
          write(result, reach,
                [&](const Site& site) { expand(site, statement, reach, &body == &kernel_.body); });
        });
      } else {
        result.push_back(statement);
      }
      set_places(std::span(result).subspan(first), statement.place);
    }
    return result;
  }

  void expand(const Site& site, const Statement& statement, const Reach& reach, bool is_outermost) {
    if (const auto* block = statement.as<kernel::Block>()) {
      for (const Dim& axis : block->axes) reach.expect_uniform(kernel::size(axis.extent()));
      return expand_block(site, *block);
    }
    if (const auto* allocation = statement.as<kernel::Allocate>()) {
      const Buffer& buffer = allocation->buffer;
      if (buffer->scope == Scope::Fragment) {
        fragments_.emplace(buffer, make_fragment(site.build, target_, site.team, buffer));
        return;
      }
      if (!is_outermost) fail("tensor memory cannot be declared in a loop or a branch");
      return allocate_tensor(site, buffer);
    }
    const kernel::ExprNode& call = *statement.as<kernel::Do>()->call;
    for (const Expr& operand : call.operands) reach.expect_uniform(operand);
    (call.name == "copy"   ? expand_copy
     : call.name == "gemm" ? expand_gemm
                           : expand_reduce)(site, call);
  }

  void allocate_tensor(const Site& site, const Buffer& buffer) {
    constexpr int kAllColumns = 512;
    if (target_.architecture != 100)
      fail("only sm_100 has tensor memory, and the target is {}", target_.name);
    const int64_t wanted = buffer->shape[1].constant().value_or(0);
    const auto columns =
        std::bit_ceil<uint64_t>(std::clamp<int64_t>(wanted, kWarp, kAllColumns + 1));
    columns_taken_ += columns;
    if (buffer->shape[0] != kWarpgroup || columns_taken_ > kAllColumns || site.team.size < kWarp) {
      fail("tensor memory has 128 rows and {} columns in all, and takes a warp to allocate",
           kAllColumns);
    }
    const Buffer slot = site.build.allocate(buffer->name, DType::I32, {1}, Scope::Shared, 4);
    site.build.when(less(site.team.rank, kWarp), [&] {
      site.build.run("tcgen05_allocate", {kernel::address(slot, {0})}, {static_cast<int>(columns)});
    });
    meet(site);
    tensors_[buffer] = site.build.let(buffer->name, load(slot, {0}));
    allocated_.emplace_back(tensors_[buffer], columns);
  }

  void free_tensors(const Site& site) const {
    meet(site);
    site.build.when(less(site.team.rank, kWarp), [&] {
      for (const auto& [address, columns] : allocated_)
        site.build.run("tcgen05_free", {address}, {columns});
    });
  }

  static void meet(const Site& site) {
    for (const char* step : {"tcgen05_fence", "barrier", "tcgen05_fence"}) site.build.run(step);
  }

  // Adds to `body` what `work` builds, under names that nothing else in the kernel has.
  void write(Body& body, const Reach& reach, const std::function<void(const Site&)>& work) {
    kernel::Builder build(kernel_.name, {});
    for (const std::string& name : names_) build.unique_name(name);
    work({build, target_, reach.team(), fragments_, tensors_});
    Body written = std::move(build).finish().body;
    take_names(written);
    std::ranges::move(written, std::back_inserter(body));
  }

  void take_names(const Shape& symbols) {
    for (const Dim& symbol : symbols) {
      if (symbol.is_symbol()) names_.push_back(symbol.name());
    }
  }

  void take_names(const Body& body) {
    kernel::for_each_statement(body, [&](const Statement& statement) {
      if (const auto* let = statement.as<kernel::Let>()) names_.push_back(let->variable->name);
      if (const auto* made = statement.as<kernel::Allocate>()) names_.push_back(made->buffer->name);
      if (const auto* bind = statement.as<kernel::Bind>()) take_names(Shape{bind->symbol});
      if (const auto* loop = statement.as<kernel::For>()) take_names(Shape{loop->index});
      if (const auto* block = statement.as<kernel::Block>()) take_names(block->axes);
    });
  }

  const kernel::Kernel& kernel_;
  const kernel::Target& target_;
  std::vector<std::string> names_;
  std::unordered_map<Buffer, Fragment> fragments_;
  std::unordered_map<Buffer, Expr> tensors_;
  std::vector<std::pair<Expr, int>> allocated_;  // Addresses in tensor memory, and their columns.
  uint64_t columns_taken_ = 0;
};

}  // namespace
}  // namespace tiles

kernel::Kernel expand_tiles(const kernel::Kernel& kernel, const kernel::Target& target) {
  if ((kernel.thread != 0) != target.is_gpu()) return kernel;  // The driver refuses to emit it.
  kernel::admit(kernel, target);
  bool has_tiles = false;
  kernel::for_each_statement(kernel.body, [&](const kernel::Statement& statement) {
    has_tiles |= !tiles::tile_operation(statement).empty();
  });
  kernel::Kernel expanded = kernel;
  if (!has_tiles) return expanded;
  expanded.body = tiles::Expander(kernel, target).run();
  kernel::admit(expanded, target);
  return expanded;
}

}  // namespace lissom::schedule
