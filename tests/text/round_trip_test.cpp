#include <gmock/gmock.h>

#include <cstring>
#include <random>

#include "base/str.h"
#include "graph/builder.h"
#include "graph/ops/sources.h"
#include "kernel/walk.h"
#include "text/examples.h"
#include "text/text.h"

namespace lissom::text {
namespace {

void expect_round_trip(const graph::Module& module) {
  const std::string text = print(module);
  EXPECT_EQ(graph::first_difference(parse(text), module), std::nullopt) << text;
}

// Without the places that its statements were given as origins.
std::string reprinted(std::string_view text) {
  constexpr std::string_view kPlace = " from \"<text>:";
  std::string printed = print(parse(text));
  for (size_t at = printed.find(kPlace); at != std::string::npos; at = printed.find(kPlace, at)) {
    printed.erase(at, printed.find('\n', at) - at);
  }
  return printed;
}

TEST(RoundTrip, PrintsWhatItParsed) {
  for (const std::string_view text : {kGraphExample, kBlockExample, kLoopExample}) {
    EXPECT_EQ(reprinted(text), text);
  }
}

TEST(RoundTrip, IgnoresHowTheFileWasSaved) {
  for (const std::string_view text : {kGraphExample, kBlockExample, kLoopExample}) {
    std::string foreign = "\xef\xbb\xbf# A comment.\r\n\r\n";
    for (size_t i = 0; i + 1 < text.size(); ++i) {  // No line end at the end, either.
      const bool is_indent = text[i] == ' ' && text[i - 1] == '\n';
      foreign += text[i] == '\n' ? "\r\n" : is_indent ? "\t" : text.substr(i, 1);
    }
    EXPECT_EQ(reprinted(foreign), text);
  }
}

TEST(RoundTrip, KeepsEveryBitOfEveryElementType) {
  std::mt19937_64 random(1);
  for (int type = 0; type <= static_cast<int>(DType::F64); ++type) {
    const auto dtype = static_cast<DType>(type);
    const int width = size_of(dtype);
    const uint64_t sign = uint64_t{1} << (8 * width - 1);
    std::vector<uint64_t> patterns = {0, 1, sign, sign + 1, sign - 1, ~uint64_t{0}};
    while (patterns.size() < 2000) patterns.push_back(random());
    graph::Builder build;
    for (uint64_t bits : patterns) {
      Tensor scalar(dtype, {});
      if (dtype == DType::Bool) bits %= 2;
      std::memcpy(scalar.mutable_data(), &bits, width);
      build(graph::Constant{scalar});
    }
    expect_round_trip({.main = std::move(build).finish({})});
  }
}

TEST(RoundTrip, KeepsRandomSizes) {
  std::mt19937 random(2);
  const Shape symbols = {Dim::symbol("min"), Dim::symbol("a b", {1, 9}), Dim::symbol("inf")};
  graph::Builder build;
  build.input("x", DType::F32, symbols);
  for (int trial = 0; trial < 300; ++trial) {
    Shape pool = symbols;
    pool.insert(pool.end(), {-3, 2, 5});
    for (int step = 0; step < 5; ++step) {
      const Dim a = pool[pool.size() - 1 - random() % 2];
      const Dim b = pool[random() % pool.size()];
      const Shape choices = {a + b, b - a,     a * b,      b / a,       a / b,
                             a % b, min(a, b), less(a, b), equal(a, b), max(a, b)};
      pool.push_back(choices[random() % choices.size()]);
    }
    build(graph::Sizes{.elements = {pool.back()}});
  }
  build(graph::Sizes{.elements = {symbols[0] + std::numeric_limits<int64_t>::min()}});
  expect_round_trip({.main = std::move(build).finish({})});
}

TEST(RoundTrip, KeepsSharedNodesSharedInLinearSpace) {
  constexpr int kDoublings = 100;
  std::string text = "graph() { return }\nkernel k(output y: f32[]) {\nblock {\n%0 = f32(1)\n";
  for (int i = 0; i < kDoublings; ++i) text += str("%{} = add(%{}, %{})\n", i + 1, i, i);
  text += str("y[] = %{}\n}}\n}}\n", kDoublings);
  const std::string printed = print(parse(text));
  EXPECT_LT(printed.size(), 2 * text.size());
  EXPECT_EQ(kernel::post_order(*parse(printed).kernels.at("k").block()).size(), kDoublings + 1);
}

TEST(RoundTrip, KeepsAPlacedTensorThatIsCastToAnOptional) {
  expect_round_trip(parse(R"(graph(%x: f32[n] on cpu) {
    %y = match_cast(%x) : optional f32[n]
    return %y
  })"));
}

TEST(Parse, ReadsSizesWithTheUsualPrecedence) {
  const graph::Module module = parse(R"(graph(%x: f32[n]) {
    %y = sizes() shape=[6] elements=[-7//2, 10 - 7//2, 2 + 3*4%5, -n + n, 9 - 2 - 3, 3 >= 4]
    return %y
  })");
  EXPECT_EQ(module.main.outputs[0].value.type().elements, (Shape{-4, 7, 4, 0, 4, 0}));
}

}  // namespace
}  // namespace lissom::text
