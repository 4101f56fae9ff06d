// Models as bytes and files.
#include <cstdlib>
#include <filesystem>

#include "graph/support.h"
#include "onnx/import.h"

namespace lissom::onnx {
namespace {

namespace fs = std::filesystem;
using graph_test::FailsWith;
using graph_test::values_of;
using testing::ElementsAre;

// Protobuf's encoding, written out so that the reader meets bytes that its library did not make.
std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}
std::string field(uint64_t number, int64_t value) { return varint(number << 3) + varint(value); }
std::string field(uint64_t number, const std::string& bytes) {
  return varint(number << 3 | 2) + varint(bytes.size()) + bytes;
}

constexpr int kFloat = 1;
constexpr int kInt64 = 7;
constexpr int kHalf = 10;
const std::string kOneAndTwo("\0\0\x80\x3f\0\0\0\x40", 8);

// y = x + w, where `data` has the fields that hold the two elements of w.
std::string model_with(const std::string& data, int type = kFloat) {
  const std::string node = field(1, "x") + field(1, "w") + field(2, "y") + field(4, "Add");
  const std::string weight = field(1, 2) + field(2, type) + field(8, "w") + data;
  const std::string shape = field(1, field(2, "n")) + field(1, field(1, 2));
  const std::string input = field(1, "x") + field(2, field(1, field(1, type) + field(2, shape)));
  const std::string graph =
      field(1, node) + field(5, weight) + field(11, input) + field(12, field(1, "y"));
  return field(14, field(1, "author") + field(2, "me")) + field(7, graph) + field(8, field(2, 17));
}

std::string external(const std::string& location, const std::string& offset = "0") {
  return field(13, field(1, "location") + field(2, location)) +
         field(13, field(1, "offset") + field(2, offset)) + field(14, 1);
}

Tensor weight_in(const graph::Module& module) {
  return module.main.nodes.at(1)->op.as<graph::Constant>()->value;
}

std::vector<double> weight_from(const std::string& data, int type) {
  return values_of(weight_in(import_bytes(share(model_with(data, type)))));
}

TEST(Bytes, RawWeightsStayWhereTheyAre) {
  const SharedBytes bytes = share(model_with(field(9, kOneAndTwo)));
  const graph::Module module = import_bytes(bytes);
  EXPECT_THAT(values_of(weight_in(module)), ElementsAre(1, 2));
  EXPECT_EQ(weight_in(module).data(), bytes.data.get() + bytes.text().find(kOneAndTwo));
  EXPECT_EQ(module.metadata.at("author"), "me");
}

TEST(Bytes, WeightsMayBeListsOfNumbers) {
  EXPECT_THAT(weight_from(field(4, kOneAndTwo), kFloat), ElementsAre(1, 2));
  EXPECT_THAT(weight_from(field(7, varint(300) + varint(-1)), kInt64), ElementsAre(300, -1));
  EXPECT_THAT(weight_from(field(5, 0x3c00) + field(5, 0xc000), kHalf), ElementsAre(1, -2));
}

TEST(Bytes, WeightsMustHaveTheirSize) {
  EXPECT_THAT([] { weight_from(field(9, "1234"), kFloat); },
              FailsWith("tensor \"w\": f32[2] needs 8 bytes, got 4"));
  EXPECT_THAT([] { weight_from(field(7, 5), kInt64); }, FailsWith("needs 2 elements, got 1"));
  EXPECT_THAT([] { weight_from(field(1, -3), kFloat); }, FailsWith("negative size"));
}

TEST(Bytes, EveryTruncationIsAnError) {
  const std::string whole = model_with(field(9, kOneAndTwo));
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT([&] { import_bytes(share(whole.substr(0, size))); }, FailsWith("not an ONNX model"))
        << size;
  }
}

TEST(Bytes, AChangedBitGivesAModelOrAnError) {
  const std::string whole = model_with(field(4, kOneAndTwo));
  int refused = 0;
  for (size_t bit = 0; bit < 8 * whole.size(); ++bit) {
    std::string changed = whole;
    changed[bit / 8] = static_cast<char>(changed[bit / 8] ^ 1 << bit % 8);
    try {
      verify(import_bytes(share(changed)));
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 4 * whole.size());
}

class Files : public testing::Test {
 protected:
  Files() {
    std::string name = testing::TempDir() + "lissom-onnx-XXXXXX";
    root = mkdtemp(name.data());
  }
  ~Files() override { fs::remove_all(root); }

  std::string write(const std::string& name, const std::string& bytes) const {
    fs::create_directories((root / name).parent_path());
    write_file(root / name, bytes);
    return root / name;
  }
  static void expect_error(const std::string& path, const std::string& text) {
    EXPECT_THAT([&] { import_file(path); }, testing::AllOf(FailsWith(path), FailsWith(text)));
  }

  fs::path root;
};

TEST_F(Files, ThatAreNoModelsGiveOneClearError) {
  expect_error(root / "missing.onnx", "No such file");
  expect_error(write("empty.onnx", ""), "it is empty");
  expect_error(write("page.onnx", "<!DOCTYPE html><html></html>"), "not an ONNX model");
}

TEST_F(Files, HoldExternalData) {
  write("data/w.bin", "skip" + kOneAndTwo);
  const std::string path = write("m.onnx", model_with(external("data/w.bin", "4")));
  EXPECT_THAT(values_of(weight_in(import_file(path))), ElementsAre(1, 2));
  EXPECT_THAT([&] { import_bytes(map_file(path)); }, FailsWith("must be given by its path"));
  expect_error(write("m.onnx", model_with(external("data/w.bin", "5"))), "is truncated");
  expect_error(write("m.onnx", model_with(external("data/w.bin", "-1"))), "not a count");
  expect_error(write("m.onnx", model_with(external("other.bin"))), "other.bin");
}

TEST_F(Files, OutsideTheModelsFolderAreNotRead) {
  const std::string outside = write("models-old/w.bin", kOneAndTwo);
  fs::create_directories(root / "models");
  fs::create_symlink(outside, root / "models/link.bin");
  for (const std::string& location :
       std::vector<std::string>{"../models-old/w.bin", outside, "link.bin"}) {
    expect_error(write("models/m.onnx", model_with(external(location))),
                 "outside the model's folder");
  }
}

TEST_F(Files, MayBeLinksIntoADownloadCache) {
  write("blobs/1a", model_with(external("m.onnx_data")));
  write("blobs/2b", kOneAndTwo);
  fs::create_directories(root / "snapshots/main");
  fs::create_symlink("../../blobs/1a", root / "snapshots/main/m.onnx");
  fs::create_symlink("../../blobs/2b", root / "snapshots/main/m.onnx_data");
  EXPECT_THAT(values_of(weight_in(import_file(root / "snapshots/main/m.onnx"))), ElementsAre(1, 2));
}

}  // namespace
}  // namespace lissom::onnx
