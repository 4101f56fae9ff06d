#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "runtime/file_layout.h"
#include "runtime/footprint.h"
#include "runtime/program_file.h"
#include "runtime/programs.h"

namespace lissom::runtime {
namespace {

using testing::HasSubstr;

class File : public testing::Test {
 protected:
  ~File() override { std::filesystem::remove(path); }

  std::string saved(const std::vector<Program>& programs) const {
    save_programs(programs, path);
    return std::string(map_file(path).text());
  }

  std::string refusal(std::string_view contents, bool check_weights = true) const {
    write_file(path, contents);
    return error_of([&] { load_programs(path, check_weights); });
  }

  // The file with checksums that fit, after `edit` has changed its header.
  static std::string resealed(std::string file, const std::function<void(FileHeader&)>& edit = {}) {
    FileHeader header;
    std::memcpy(&header, file.data(), sizeof header);
    header.index_checksum = checksum(file.substr(sizeof header, header.index_bytes));
    if (edit) edit(header);
    header.header_checksum = checksum(header.checked_bytes());
    return file.replace(0, sizeof header, header.bytes());
  }

  std::string path = str("{}lissom-{}.lsm", testing::TempDir(), getpid());
  Program program = example(DeviceKind::Cpu);
  std::string bytes = saved({program});
};

TEST_F(File, ALoadedModelRunsAndOutlivesItsFile) {
  Context context(Model::load(path));
  std::filesystem::remove(path);
  const Case given(5, {4, 0});
  EXPECT_EQ(context.run(given.tensors()), given.expected());
  EXPECT_EQ(context.model().program().metadata, program.metadata);
  EXPECT_EQ(error_of([&] { context.run(Case(1001, {}).tensors()); }),
            R"(node "limit": 1001 rows are 1 too many)");
}

TEST_F(File, KeepsEveryKindOfSizeAndEveryFieldOfALaunch) {
  const Dim n = program.inputs[0].shape[0];
  const Dim m = program.inputs[1].shape[0];
  const Launch launch = {.origin = "all",
                         .kernel = 2,
                         .grid = {ceil_div(n, 7), n % 3, min(n, m) * max(n / 2, m) - 5},
                         .threads = 128,
                         .cluster = 4,
                         .shared_bytes = n * n * m,
                         .addresses = {{Space::Output, 1, broadcast(n, m)}},
                         .sizes = {less(n, m), equal(n, 2 * m), n / (m + 1), -(int64_t{1} << 40)},
                         .waits = true};
  program.steps.emplace_back(launch);
  bytes = saved({program});

  const std::vector<Program> loaded = load_programs(path);
  const auto& read = std::get<Launch>(loaded.at(0).steps.back());
  const auto fields = [](const Launch& of) {
    const Address& address = of.addresses.at(0);
    return std::tie(of.origin, of.kernel, of.grid, of.threads, of.cluster, of.shared_bytes,
                    address.space, address.index, address.offset, of.sizes, of.waits);
  };
  EXPECT_TRUE(fields(read) == fields(launch));
  EXPECT_EQ(loaded[0].inputs[1].shape[0].range(), m.range());
  EXPECT_TRUE(is_aligned(loaded[0].constants[0].data.get(), kPlacementAlignment));
  EXPECT_EQ(saved(loaded), bytes);
}

TEST_F(File, ProgramsShareWeightsAndTheBestThatFitsIsLoaded) {
  Program future = example(DeviceKind::Cpu);
  future.target = "x86-64-v9";
  future.architecture = 9;
  saved({future, example(DeviceKind::Cuda), program});
  const std::vector<Program> loaded = load_programs(path);
  ASSERT_EQ(loaded.size(), 3);
  EXPECT_EQ(loaded[0].constants[0].data, loaded[1].constants[0].data);
  EXPECT_EQ(Model::load(path).program().target, "sm_90");

  saved({future});
  EXPECT_THAT(error_of([&] { Model::load(path); }),
              HasSubstr(path + ": the model was compiled for x86-64-v9"));
}

TEST_F(File, NamesTheFileAndTheCause) {
  EXPECT_EQ(refusal(""), path + ": the file is empty");
  EXPECT_EQ(refusal("graph main() {}"), path + ": this is not an .lsm file");
  EXPECT_EQ(refusal(bytes + '\0'), path + ": the file is corrupt: bytes follow its end");
  EXPECT_EQ(refusal(saved({})), path + ": the file holds no program");
  EXPECT_THAT(refusal(resealed(bytes, [](FileHeader& header) { header.version = 2; })),
              HasSubstr("format version 2"));
  EXPECT_THAT(refusal(resealed(bytes, [](FileHeader& header) { header.index_bytes = -1; })),
              HasSubstr("corrupt"));
  bytes.replace(bytes.find("cpu"), 3, "tpu");
  EXPECT_THAT(refusal(resealed(bytes)), HasSubstr("needs the feature \"tpu\""));
  EXPECT_THAT(error_of([&] { load_programs(path + ".absent"); }),
              HasSubstr(".absent: cannot open"));
}

TEST_F(File, NoticesEveryTruncation) {
  for (size_t size = bytes.size() - 1; size > 0; --size) {
    std::filesystem::resize_file(path, size);
    ASSERT_THAT(error_of([&] { load_programs(path); }), HasSubstr("truncated")) << size;
  }
}

TEST_F(File, NoticesAChangeToAnyByte) {
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string changed = bytes;
    changed[i] = static_cast<char>(changed[i] ^ (1U << i % 8));
    ASSERT_THAT(refusal(changed), HasSubstr(i < kMagic.size() ? "not an .lsm" : "corrupt")) << i;
  }
}

TEST_F(File, MaySkipTheChecksumsOfWeightsButNotOfCode) {
  bytes[bytes.find(program.constants[0].text()) + 20] = 1;
  EXPECT_THAT(refusal(bytes), HasSubstr("constant 0 does not match its checksum"));
  EXPECT_EQ(refusal(bytes, false), "no error");
  bytes[bytes.find(program.code[1].bytes.text())] = 1;
  EXPECT_THAT(refusal(bytes, false), HasSubstr("kernel shift does not match its checksum"));
}

TEST_F(File, ChecksLaunchesThatNoPlanRuns) {
  program.plans = plans_of(program);
  program.steps.emplace_back(Launch{.kernel = 99});
  EXPECT_EQ(error_of([&] { verify(program); }), "a launch has no kernel");
  program.steps.back() = Launch{.addresses = {{Space::Constant, 99}}};
  EXPECT_THAT(error_of([&] { verify(program); }), HasSubstr("an array that does not exist"));
}

TEST_F(File, RefusesAnOffsetThatWouldOverflow) {
  program.steps.emplace_back(Launch{.addresses = {{Space::Buffer, 0, INT64_MAX}}});
  const Case given(2, {1});
  EXPECT_THAT(error_of([&] { footprint(program, given.inputs); }),
              HasSubstr("bytes into an array"));
}

// Checksums aside, a damaged index must give an Error or a program that is safe to look at.
TEST_F(File, SurvivesADamagedIndexWhoseChecksumFits) {
  FileHeader header;
  std::memcpy(&header, bytes.data(), sizeof header);
  const Case given(2, {1});
  int refused = 0;
  for (size_t i = sizeof header; i < sizeof header + header.index_bytes; ++i) {
    std::string changed = bytes;
    changed[i] = static_cast<char>(changed[i] ^ (1U << i / 4 % 8));
    write_file(path, resealed(changed));
    refused += error_of([&] { footprint(load_programs(path).at(0), given.inputs); }) != "no error";
  }
  EXPECT_GT(refused, header.index_bytes / 2);
}

}  // namespace
}  // namespace lissom::runtime
