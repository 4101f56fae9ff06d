#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "graph/builder.h"
#include "graph/ops/sources.h"
#include "text/text.h"

namespace lissom::text {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

// Two large constants: one of an odd size in bytes, and a transposed view.
graph::Module module_with_weights(int first = 0) {
  Tensor bytes(DType::U8, {67});
  Tensor matrix(DType::F32, {7, 11});
  for (int i = 0; i < bytes.count(); ++i) bytes.set_int(i, first + i);
  for (int i = 0; i < matrix.count(); ++i) matrix.set_float(i, 1.0 / (i + 1));
  graph::Builder build;
  const graph::Value a = build(graph::Constant{bytes});
  const graph::Value b = build(graph::Constant{matrix.view({11, 7}, {1, 11})});
  return {.main = std::move(build).finish({{"a", a}, {"b", b}})};
}

class Files : public testing::Test {
 protected:
  Files() { fs::create_directories(folder_); }
  ~Files() override { fs::remove_all(folder_); }

  std::vector<fs::path> weights() const {
    std::vector<fs::path> files;
    for (const fs::directory_entry& file : fs::directory_iterator(folder_)) {
      if (file.path().extension() == ".weights") files.push_back(file);
    }
    return files;
  }

  const fs::path folder_ = fs::path(testing::TempDir()) / str("lissom text {}", getpid());
  const std::string path_ = folder_ / "m.lir";
};

TEST_F(Files, LargeConstantsTravelBesideTheText) {
  const graph::Module module = module_with_weights();
  EXPECT_THAT(print(module), HasSubstr("f32[11, 7] {...}"));
  save(module, path_);
  fs::create_directory(folder_ / "moved");
  for (const fs::path& file : {fs::path(path_), weights().at(0)}) {
    fs::rename(file, folder_ / "moved" / file.filename());
  }
  EXPECT_EQ(graph::first_difference(load(folder_ / "moved/m.lir"), module), std::nullopt);
}

TEST_F(Files, AModuleCanBeSavedOverItsOwnFiles) {
  save(module_with_weights(), path_);
  const graph::Module loaded = load(path_);
  save(loaded, path_);
  EXPECT_EQ(graph::first_difference(loaded, module_with_weights()), std::nullopt);
  EXPECT_EQ(graph::first_difference(load(path_), loaded), std::nullopt);
}

TEST_F(Files, ATextNeverMeetsTheWeightsOfAnother) {
  save(module_with_weights(), path_);
  fs::copy(path_, folder_ / "copy.lir");
  save(module_with_weights(1), path_);
  EXPECT_EQ(weights().size(), 1);
  EXPECT_EQ(graph::first_difference(load(path_), module_with_weights(1)), std::nullopt);
  EXPECT_THAT([&] { load(folder_ / "copy.lir"); },
              ThrowsMessage<Error>(HasSubstr(".weights: cannot open")));
}

TEST_F(Files, SavingOverACopyLeavesTheOriginalItsWeights) {
  save(module_with_weights(), path_);
  fs::copy(path_, folder_ / "copy.lir");
  save(module_with_weights(1), folder_ / "copy.lir");
  EXPECT_EQ(graph::first_difference(load(path_), module_with_weights()), std::nullopt);
}

TEST_F(Files, ASmallModuleIsOneFile) {
  save(module_with_weights(), path_);
  save(parse("graph(%x: f32[]) { return %x }"), path_);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 1);
}

TEST_F(Files, AFailedSaveLeavesNoWeights) {
  fs::create_directory(path_);
  EXPECT_THROW(save(module_with_weights(), path_), Error);
  EXPECT_THAT(weights(), testing::IsEmpty());
}

TEST_F(Files, MissingOrCutWeightsAreErrors) {
  save(module_with_weights(), path_);
  const fs::path file = weights().at(0);
  fs::resize_file(file, 100);
  EXPECT_THAT([&] { load(path_); }, ThrowsMessage<Error>(HasSubstr("has 100 bytes, not 436")));
  fs::remove(file);
  EXPECT_THAT([&] { load(path_); }, ThrowsMessage<Error>(HasSubstr(".weights: cannot open")));
}

TEST_F(Files, WeightsComeFromNowhereElse) {
  const std::string text = "weights \"inner/w\" bytes=0\ngraph() { return }";
  write_file(path_, text);
  EXPECT_THAT([&] { load(path_); }, ThrowsMessage<Error>(HasSubstr("beside the text")));
  EXPECT_THAT([&] { parse(text); }, ThrowsMessage<Error>(HasSubstr("loaded from a file")));
}

}  // namespace
}  // namespace lissom::text
