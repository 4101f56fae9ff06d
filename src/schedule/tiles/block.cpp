// A block among loops. Each thread takes the points of which it holds the fragments' elements, or
// if there are no fragments, an equal share.
#include "base/error.h"
#include "kernel/walk.h"
#include "schedule/tiles/tile.h"

namespace lissom::schedule::tiles {
namespace {

bool is_fragment(const Buffer& buffer) {
  return buffer && buffer->scope == kernel::Scope::Fragment;
}

// One of the fragments that the block touches, which all lie alike; null if there are none.
const Fragment* fragment_in(const Site& site, const kernel::Block& block) {
  const Fragment* found = nullptr;
  const auto note = [&](const Buffer& buffer, const Shape& indices) {
    if (!is_fragment(buffer)) return;
    if (indices != block.axes || buffer->shape != Shape{indices[0].extent(), indices[1].extent()}) {
      fail("its axes must be those of the fragment {}, and index it in their order", buffer->name);
    }
    found = &site.fragment(buffer);
  };
  for (const kernel::Store& store : block.stores) note(store.buffer, store.indices);
  for (const Expr& node : post_order(block)) note(node->buffer, node->dims);
  return found;
}

void write_point(const Site& site, const kernel::Block& block, const Bindings& point,
                 const Shape& slot) {
  const auto at_point = [&](const Dim& dim) { return substitute(dim, point); };
  // Loops share a value only by naming it.
  const auto named = [&](const Expr& node) {
    const bool is_held = is_fragment(node->buffer);
    return site.build.let(
        "value",
        is_held ? load(site.fragment(node->buffer).registers, slot, 1, node->guard) : node);
  };
  for (const kernel::Store& store : block.stores) {
    site.build.when(at_point(store.guard), [&] {
      const Expr value = kernel::rewrite(store.value, {.dim = at_point, .expr = named});
      if (is_fragment(store.buffer)) {
        return site.build.store(site.fragment(store.buffer).registers, slot, value);
      }
      site.build.store(store.buffer, substitute(store.indices, point), value);
    });
  }
}

}  // namespace

void expand_block(const Site& site, const kernel::Block& block) {
  const Shape& axes = block.axes;
  if (const Fragment* fragment = fragment_in(site, block)) {
    site.for_each_element(*fragment, 1, [&](const Dim& row, const Dim& column, const Shape& slot) {
      write_point(site, block, {{axes[0], row}, {axes[1], column}}, slot);
    });
  } else {
    Shape extents;
    for (const Dim& axis : axes) extents.push_back(max(axis.extent(), 0));
    site.share(product(extents), [&](const Dim& number) {
      const Shape indices = delinearize(number, extents);
      Bindings point;
      for (size_t i = 0; i < axes.size(); ++i) point[axes[i]] = indices[i];
      write_point(site, block, point, {});
    });
  }
  for (const kernel::Store& store : block.stores) site.publish(store.buffer);
}

}  // namespace lissom::schedule::tiles
