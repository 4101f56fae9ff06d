#include "schedule/cpu/sliding.h"

#include "base/str.h"
#include "schedule/cpu/winograd_transforms.h"

namespace lissom::schedule::cpu {
namespace {

// Rewrites the input in terms of pixel + tap, if it depends on nothing else of the two.
std::optional<Access> slide(const Access& input, const Dim& pixel, const Dim& tap,
                            const Dim& padded) {
  Access slid = input;
  for (Dim* part : {&slid.offset, &slid.condition}) {
    const Dim before = *part;
    *part = substitute(before, {{pixel, padded}, {tap, 0}});
    if (substitute(*part, {{padded, pixel + tap}}) != before) return std::nullopt;
  }
  return slid;
}

}  // namespace

std::optional<Convolution> as_convolution(const Contraction& c, std::optional<Access> input) {
  if (c.k.indices.size() != 3 || c.m.indices.size() < 2) return std::nullopt;
  Convolution conv = {.c = c, .images = c.m, .channel = c.k.indices[2]};
  for (int axis = 1; axis >= 0 && input; --axis) {
    const Dim& tap = c.k.indices[axis];
    if (tap.extent() != kWinogradWindow) return std::nullopt;
    conv.pixel[axis] = conv.images.indices.back();
    conv.images.indices.pop_back();
    conv.padded[axis] =
        Dim::index(str("padded {}", axis), conv.pixel[axis].extent() + kWinogradWindow - 1);
    input = slide(*input, conv.pixel[axis], tap, conv.padded[axis]);
  }
  if (!input || stride_of(input->offset, conv.channel) != 1) return std::nullopt;
  if (depends_on(input->condition, conv.channel)) return std::nullopt;
  conv.input = *std::move(input);
  return conv;
}

Shape patch_counts(const Convolution& conv, int outputs) {
  return {conv.images.size(), ceil_div(conv.pixel[0].extent(), outputs),
          ceil_div(conv.pixel[1].extent(), outputs)};
}

}  // namespace lissom::schedule::cpu
