// The quantiser from end to end, so that the sanitizers see all of it, and its statistics alone.
#include "tools/quantize/quantize.h"

#include <gmock/gmock.h>

#include <cmath>
#include <filesystem>
#include <protozero/pbf_writer.hpp>
#include <random>

#include "base/error.h"
#include "base/file.h"
#include "onnx/write.h"
#include "tools/quantize/histogram.h"
#include "tools/quantize/table.h"

namespace lissom::tools::quantize {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

Tensor normal(const Tensor::Sizes& shape, int seed) {
  std::mt19937 random(seed);
  std::normal_distribution<double> draw;
  Tensor tensor(DType::F32, shape);
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set_float(i, draw(random));
  return tensor;
}

template <class Value>
std::string field(uint32_t number, const Value& value) {
  std::string bytes;
  if constexpr (std::is_integral_v<Value>) {
    protozero::pbf_writer(bytes).add_int64(number, value);
  } else {
    protozero::pbf_writer(bytes).add_string(number, std::string(value));
  }
  return bytes;
}

// Two convolutions with a residual, of x: f32[batch, 3, 5, 7]. A batch of 0 is any.
std::string residual_block(int64_t batch) {
  std::string graph;
  for (const onnx::Node& node : std::vector<onnx::Node>{{"first", "", "Conv", {"x", "u"}, {"a"}},
                                                        {"", "", "Relu", {"a"}, {"b"}},
                                                        {"second", "", "Conv", {"b", "v"}, {"c"}},
                                                        {"", "", "Add", {"c", "b"}, {"y"}}}) {
    graph += field(1, encode_node(node));
  }
  graph += field(5, onnx::encode_tensor("u", normal({5, 3, 1, 1}, 1)));
  graph += field(5, onnx::encode_tensor("v", normal({5, 5, 1, 1}, 2)));
  std::string shape = field(1, batch > 0 ? field(1, batch) : field(2, "n"));
  for (const int size : {3, 5, 7}) shape += field(1, field(1, size));
  graph += field(11, field(1, "x") + field(2, field(1, field(1, 1) + field(2, shape))));
  graph += field(12, field(1, "y"));
  return field(1, 8) + field(7, graph) + field(8, field(2, 17));
}

class Quantize : public testing::Test {
 protected:
  Quantize() { fs::create_directory(folder_); }
  ~Quantize() override {
    std::error_code ignored;
    fs::remove_all(folder_, ignored);
  }

  // Each source has storage of just its own size, so that a read past a short one is caught.
  QuantizeReport run(int64_t model_batch, const std::vector<int64_t>& rows_of_sources,
                     const std::map<std::string, std::string>& options) {
    QuantizeRequest request = {path("model.onnx"), path("int8.onnx")};
    write_file(request.model, residual_block(model_batch));
    const Tensor all = normal({11, 3, 5, 7}, 3);
    int64_t first = 0;
    for (const int64_t rows : rows_of_sources) {
      Tensor part(DType::F32, {rows, 3, 5, 7});
      part.copy_from(all.view(part.shape(), all.strides(), first * all.strides()[0]));
      request.samples.push_back(
          {"sample", [part] { return NamedValues{{"x", runtime::Object::of(part)}}; }});
      first += rows;
    }
    return quantize_model(request, parse_settings(options));
  }

  std::string path(const std::string& name) const { return folder_ / name; }
  std::string written() const { return std::string(map_file(path("int8.onnx")).text()); }

 private:
  const fs::path folder_ = fs::temp_directory_path() / str("lissom-quantize-{}", getpid());
};

TEST_F(Quantize, HowSamplesAreBatchedChangesNothing) {
  const QuantizeReport whole = run(0, {11}, {{"method", "entropy"}});
  const std::string expected = written();
  EXPECT_THAT(whole.outputs.at(0).error, testing::AllOf(testing::Gt(1e-3), testing::Lt(0.2)));

  const QuantizeReport cut = run(0, {11}, {{"method", "entropy"}, {"batch_size", "4"}});
  EXPECT_EQ(cut.batches, 3);
  EXPECT_EQ(cut.samples, 11);
  EXPECT_EQ(written(), expected);
  EXPECT_NEAR(cut.outputs.at(0).error, whole.outputs.at(0).error, 1e-9);

  EXPECT_EQ(run(0, {5, 0, 5, 1}, {{"method", "entropy"}}).batches, 3);
  EXPECT_EQ(written(), expected);
}

TEST_F(Quantize, AShortLastBatchOfAFixedSizeIsFilledFromItself) {
  run(0, {11}, {{"method", "minmax"}, {"write_table", path("any.txt")}});
  const QuantizeReport report =
      run(4, {11}, {{"method", "minmax"}, {"write_table", path("4.txt")}});
  EXPECT_EQ(report.batches, 3);
  const Scales expected = parse_table(map_file(path("any.txt")).text());
  const Scales scales = parse_table(map_file(path("4.txt")).text());
  ASSERT_EQ(scales.size(), 5);
  for (const auto& [name, scale] : scales) EXPECT_FLOAT_EQ(scale, expected.at(name)) << name;
}

TEST_F(Quantize, LeavesOutTheLayerThatItMeasuresToBeWorst) {
  const QuantizeReport report = run(0, {4, 4, 3}, {{"keep_worst", "1"}, {"trial_samples", "11"}});
  const auto [best, worst] =
      std::ranges::minmax(report.layers, {}, &QuantizeReport::Layer::sensitivity);
  EXPECT_EQ(best.why_float, "");
  EXPECT_NE(worst.why_float, "");
  EXPECT_EQ(report.outputs.at(0).error, best.sensitivity);
}

TEST(Histogram, PercentilesAreThoseOfTheSortedMagnitudes) {
  Histogram histogram;
  std::vector<double> sorted;
  for (const int64_t count : {9973, 1, 0, 131}) {
    const Tensor tensor = normal({count}, static_cast<int>(count));
    EXPECT_TRUE(histogram.add(tensor));
    for (int64_t i = 0; i < count; ++i) sorted.push_back(std::abs(tensor.get_float(i)));
  }
  std::ranges::sort(sorted);
  EXPECT_EQ(histogram.peak(), sorted.back());
  for (const double percent : {50.0, 99.0, 99.9, 100.0}) {
    const auto rank =
        static_cast<size_t>(std::ceil(percent / 100 * static_cast<double>(sorted.size())));
    EXPECT_GE(histogram.percentile(percent), sorted[rank - 1]);
    EXPECT_LE(histogram.percentile(percent), sorted[rank - 1] * 1.004);
  }
}

TEST(Histogram, EntropyClipsAnOutlierButNotTheBulk) {
  Tensor tensor = normal({100000}, 0);
  tensor.set_float(0, 40);
  Histogram histogram;
  histogram.add(tensor);
  EXPECT_THAT(histogram.least_divergence(), testing::AllOf(testing::Gt(3), testing::Lt(10)));
}

TEST(Histogram, TakesAnyFloats) {
  for (const float value : {0.0F, 1e-45F, 1e-38F, -3.0F, 3.4028235e38F}) {
    Tensor tensor(DType::F32, {3});
    for (int i = 0; i < 3; ++i) tensor.set_float(i, value);
    Histogram histogram;
    EXPECT_TRUE(histogram.add(tensor));
    tensor.set_float(1, std::nan(""));
    tensor.set_float(2, -INFINITY);
    EXPECT_FALSE(histogram.add(tensor));
    EXPECT_EQ(histogram.percentile(99), std::abs(value));
    EXPECT_NEAR(histogram.least_divergence(), std::abs(value), 0.01 * std::abs(value) + 1e-44);
  }
}

TEST(Table, ALineThatIsCutShortIsRefused) {
  const Scales scales = {{"(Unnamed Layer* 4) [Shuffle]: x:0", 0.5F}, {"y", 1.0F / 127}};
  const std::string text = format_table(scales);
  EXPECT_THAT(text, testing::EndsWith("x:0: 3f000000\ny: 3c010204\n"));
  EXPECT_EQ(parse_table(text), scales);
  for (size_t size = text.find("\ny: ") + 2; size + 1 < text.size(); ++size) {
    const std::vector<char> cut(text.data(), text.data() + size);
    EXPECT_THAT([&] { parse_table({cut.data(), size}); },
                ThrowsMessage<Error>(HasSubstr("line 3")));
  }
}

}  // namespace
}  // namespace lissom::tools::quantize
