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

#include <cmath>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>

#include "base/error.h"
#include "interpret/interpret.h"
#include "passes/passes.h"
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
      {"simplify", passes::simplify},
      {"merge_common_subexpressions", passes::merge_common_subexpressions},
      {"remove_dead_code", passes::remove_dead_code},
      {"recognize_attention", passes::recognize_attention},
      {"merge_siblings", passes::merge_siblings},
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

// Every mix of 0, 1 and a prime, which differs from symbol to symbol.
std::vector<Bindings> awkward_sizes(const graph::Function& function) {
  constexpr std::array kPrimes = {3, 5, 7, 2, 11};
  std::vector<Bindings> all = {{}};
  for (const graph::Value& input : function.inputs) {
    for (const Dim& size : input.shape()) {
      if (size.is_constant() || all[0].contains(size)) continue;
      const int prime = kPrimes.at(all[0].size());
      for (Bindings sizes : std::exchange(all, {})) {
        for (const int value : {0, 1, prime}) {
          sizes[size] = value;
          if (value >= size.range().min && value <= size.range().max) all.push_back(sizes);
        }
      }
    }
  }
  return all;
}

std::vector<Tensor> random_inputs(const graph::Function& function, const Bindings& sizes,
                                  std::mt19937& random) {
  std::vector<Tensor> inputs;
  for (const graph::Value& input : function.inputs) {
    Tensor::Sizes shape;
    for (const Dim& size : input.shape()) shape.push_back(evaluate(size, sizes));
    Tensor& tensor = inputs.emplace_back(input.dtype(), shape);
    for (int64_t i = 0; i < tensor.count(); ++i) {
      const double real = std::normal_distribution()(random);
      tensor.set_float(i, is_float(tensor.dtype()) ? real : static_cast<double>(random() % 2));
    }
  }
  return inputs;
}

// Nothing if a check fails.
std::optional<std::vector<Tensor>> try_run(const graph::Module& module,
                                           const std::vector<Tensor>& inputs) {
  try {
    return interpret::run(module, inputs);
  } catch (const Error&) {
    return {};
  }
}

void expect_close(const Tensor& got, const Tensor& wanted) {
  ASSERT_EQ(got.dtype(), wanted.dtype());
  ASSERT_EQ(got.shape(), wanted.shape());
  const double tolerance = is_half(got.dtype()) ? 1e-2 : 1e-5;
  for (int64_t i = 0; i < got.count(); ++i) {
    const double a = got.get_float(i);
    const double b = wanted.get_float(i);
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    ASSERT_NEAR(a, b, tolerance * (1 + std::abs(b))) << "at element " << i;
  }
}

class PassCase : public testing::TestWithParam<Case> {
 protected:
  graph::Module before_ = text::parse(GetParam().before, GetParam().file);
  graph::Module result_ = {.main = GetParam().pass(before_.main), .kernels = before_.kernels};
};

TEST_P(PassCase, GivesTheExpectedText) {
  const graph::Module after = text::parse(GetParam().after, GetParam().file);
  EXPECT_EQ(graph::first_difference(result_, after), std::nullopt) << text::print(result_);
  const graph::Module again = {.main = GetParam().pass(result_.main), .kernels = before_.kernels};
  EXPECT_EQ(graph::first_difference(again, result_), std::nullopt) << text::print(again);
}

TEST_P(PassCase, KeepsTheMeaning) {
  std::mt19937 random(std::hash<std::string>()(GetParam().name));
  int compared = 0;
  for (const Bindings& sizes : awkward_sizes(before_.main)) {
    const std::vector<Tensor> inputs = random_inputs(before_.main, sizes, random);
    std::vector<Tensor::Sizes> shapes;
    for (const Tensor& input : inputs) shapes.push_back(input.shape());
    SCOPED_TRACE(str("with inputs of {}", shapes));
    const auto wanted = try_run(before_, inputs);
    const auto got = try_run(result_, inputs);
    ASSERT_EQ(got.has_value(), wanted.has_value());
    if (!wanted) continue;
    for (size_t i = 0; i < wanted->size(); ++i) expect_close(got->at(i), (*wanted)[i]);
    ++compared;
  }
  EXPECT_GT(compared, 0);
}

INSTANTIATE_TEST_SUITE_P(Files, PassCase, testing::ValuesIn(all_cases()),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace lissom
