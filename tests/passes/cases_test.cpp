// Runs the .lir files beside this one. A folder is named after a pass, and a file holds cases:
//
//   #: case <name>
//   <a module>
//   #: becomes          or, with nothing after it,  #: stays
//   <a module>
//
// The pass must give the second module, change nothing when run again, and keep what the first
// module computes, at awkward sizes.
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "passes/canonicalize.h"
#include "passes/decoder/passes.h"
#include "passes/expand_attention.h"
#include "passes/passes.h"
#include "passes/same_meaning.h"
#include "text/text.h"

namespace lissom {
namespace {

namespace fs = std::filesystem;
using Pass = graph::Function (*)(const graph::Function&);

struct Case {
  std::string name;
  Pass pass;
  std::string file;
  // Each begins with empty lines, so that errors name the right line of the file.
  std::string before;
  std::string after;
};

void PrintTo(const Case& test, std::ostream* out) { *out << test.file; }

void read_cases(const fs::path& file, Pass pass, std::vector<Case>& cases) {
  constexpr std::string_view kStart = "#: case ";
  std::ifstream in(file);
  std::string* section = nullptr;
  size_t number = 1;
  for (std::string line; std::getline(in, line); ++number) {
    if (line.starts_with(kStart)) {
      section = &cases.emplace_back(Case{line.substr(kStart.size()), pass, file}).before;
      section->assign(number, '\n');
    } else if (line == "#: becomes") {
      section = &cases.back().after.assign(number, '\n');
    } else if (line == "#: stays") {
      cases.back().after = cases.back().before;
    } else if (section != nullptr) {
      *section += line + "\n";
    }
  }
}

std::vector<Case> all_cases() {
  const std::map<std::string, Pass> passes = {
      {"canonicalize", passes::canonicalize},
      {"simplify", passes::simplify},
      {"merge_common_subexpressions", passes::merge_common_subexpressions},
      {"remove_dead_code", passes::remove_dead_code},
      {"recognize_attention", passes::recognize_attention},
      {"expand_attention", passes::expand_attention},
      {"merge_siblings", passes::merge_siblings},
      {"group_heads", passes::group_heads},
      {"slice_early", passes::slice_early},
  };
  std::vector<Case> cases;
  for (const auto& [name, pass] : passes) {
    const fs::directory_iterator folder(fs::path(LISSOM_PASS_CASES) / name);
    for (const fs::path& file : std::set<fs::path>(begin(folder), end(folder))) {
      read_cases(file, pass, cases);
    }
  }
  return cases;
}

class PassCase : public testing::TestWithParam<Case> {
 protected:
  graph::Module before_ = text::parse(GetParam().before, GetParam().file);
  graph::Module result_ = {.main = GetParam().pass(before_.main), .kernels = before_.kernels};
};

TEST_P(PassCase, GivesTheExpectedText) {
  graph::verify(result_);
  const graph::Module after = text::parse(GetParam().after, GetParam().file);
  EXPECT_EQ(graph::first_difference(result_, after), std::nullopt) << text::print(result_);
  const graph::Module again = {.main = GetParam().pass(result_.main), .kernels = before_.kernels};
  EXPECT_EQ(graph::first_difference(again, result_), std::nullopt) << text::print(again);
}

TEST_P(PassCase, KeepsTheMeaning) { EXPECT_GT(expect_same_meaning(before_, result_), 0); }

INSTANTIATE_TEST_SUITE_P(Files, PassCase, testing::ValuesIn(all_cases()),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace lissom
