// Kernels that read the length of a decoder's caches from memory, with a grid for full ones.
#include "schedule/late_length.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "base/str.h"
#include "driver/compile.h"
#include "gpu/harness.h"
#include "graph/builder.h"
#include "graph/copy.h"
#include "graph/ops/sources.h"
#include "interpret/interpret.h"
#include "interpret/simulate.h"
#include "kernel/walk.h"
#include "passes/decoder/entry.h"
#include "text/text.h"

namespace lissom::gpu_test {
namespace {

// An entry whose caches are inputs. The mask and the bias have rows as long as the caches are now,
// and the result is written behind the cached rows.
constexpr std::string_view kEntry = R"(
  graph main(%q: T[b, 2, s, 64], %keys: T[b, 2, room, 64], %values: T[b, 2, room, 64],
             %mask: T[b, room], %"lissom.sizes": u8[0, past, room, kept, s, b],
             %"lissom.length": i32[1]) {
    %k = slice(%keys) axis=2 start=0 count=past + s
    %v = slice(%values) axis=2 start=0 count=past + s
    %flat = reshape(%mask) shape=[b*room]
    %dense = slice(%flat) axis=0 start=0 count=b*past + b*s
    %rows = reshape(%dense) shape=[b, 1, 1, past + s]
    %top = reduce(%rows) reducer=max axes=[3]
    %tops = broadcast(%top) shape=[b, 1, 1, past + s]
    %lower = sub(%rows, %tops)
    %bias = broadcast(%lower) shape=[b, 2, s, past + s]
    %y = attention(%q, %k, %v, %bias) scale=0.125
    %all = cache(%y) name="all" type=T shape=[b, 2, past + s, 64] axis=2 capacity=room stored=T
    return all = %all
  })";

// The simulator lets a kernel read only constants before its wait. No kernel writes the length.
graph::Module with_constant_length(const graph::Module& late, const Tensor& length) {
  const auto fix = [&](graph::Builder& build, const graph::Node& node, auto operands) {
    if (!operands.empty() && node.operands.back() == late.main.inputs.back()) {
      operands.back() = build(graph::Constant{length});
    }
    return results_of(build.add(node.op, std::move(operands)));
  };
  graph::Module module = {copy_nodes(late.main, fix), late.kernels};
  for (auto& [name, kernel] : module.kernels) {
    const kernel::Buffer read = kernel.parameters.back();
    if (read->name != "late_length") continue;
    kernel::BufferNode node = *read;
    node.scope = kernel::Scope::Constant;
    const auto fixed = kernel.parameters.back() = std::make_shared<const kernel::BufferNode>(node);
    const auto renamed = [&](const kernel::Buffer& old) { return old == read ? fixed : old; };
    kernel.body = kernel::rewrite(kernel.body, {.buffer = renamed});
  }
  return module;
}

struct Sizes {
  int64_t batch, tokens, past, room;
};

Tensor cache_for(DType dtype, const Sizes& sizes) {
  Tensor cache = random_tensor(dtype, {sizes.batch, 2, sizes.room, 64});
  for (int64_t i = 0; i < cache.count(); ++i) {
    if (i / 64 % sizes.room >= sizes.past + sizes.tokens) cache.set_float(i, std::nan(""));
  }
  return cache;
}

std::vector<Tensor> inputs_for(DType dtype, const Sizes& sizes) {
  const auto [batch, tokens, past, room] = sizes;
  Tensor length(DType::I32, {1});
  length.set_int(0, past);
  return {random_tensor(dtype, {batch, 2, tokens, 64}),
          cache_for(dtype, sizes),
          cache_for(dtype, sizes),
          random_tensor(dtype, {batch, room}),
          Tensor(DType::U8, {0, past, room, tokens, tokens, batch}),
          length};
}

void check(DType dtype, const std::string& entry, std::string_view attention,
           const std::vector<Sizes>& runs) {
  std::string source;
  for (const char letter : kEntry) source += letter == 'T' ? str("{}", dtype) : str("{}", letter);
  const driver::Options options = {.device = DeviceKind::Cuda, .target = "sm_90", .entry = entry};
  const graph::Module fused = driver::lower(text::parse(source), options, "fuse");
  graph::Module late = driver::lower(copy_of(fused), options);
  schedule::LateLength(passes::entry_sizes(fused.main).value()).apply(late);
  const auto is_it = [&](const auto& named) {
    return named.first.starts_with(attention) && named.first.find("_late") != std::string::npos;
  };
  ASSERT_TRUE(std::ranges::any_of(late.kernels, is_it)) << text::print(late).substr(0, 4000);
  for (const Sizes& sizes : runs) {
    const std::vector<Tensor> inputs = inputs_for(dtype, sizes);
    const Tensor got = interpret::simulate(with_constant_length(late, inputs.back()),
                                           kernel::find_target("sm_90"), inputs)[0];
    EXPECT_LE(relative_error(got, interpret::run(fused, inputs)[0]),
              dtype == DType::F32 ? 1e-5 : 3e-3)
        << sizes.tokens << " after " << sizes.past << " of " << sizes.room;
  }
}

TEST(LateLength, ServesSteps) {
  const std::vector<Sizes> runs = {{1, 1, 0, 512}, {2, 1, 130, 1100}, {1, 3, 34, 37}};
  for (const DType dtype : {DType::F32, DType::F16}) check(dtype, "step", "attention_split", runs);
}

TEST(LateLength, ServesPrompts) {
  const std::vector<Sizes> runs = {{1, 19, 0, 256}, {2, 17, 54, 141}};
  check(DType::F32, "prompt", "attention_simt", runs);
  check(DType::F16, "prompt", "attention_", runs);
}

}  // namespace
}  // namespace lissom::gpu_test
