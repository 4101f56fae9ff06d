// docs/operators.md is written from the importer's table. With LISSOM_WRITE_DOCS set, this does it.
#include <gtest/gtest.h>

#include <cstdlib>

#include "base/file.h"
#include "onnx/operators.h"

namespace lissom::onnx {
namespace {

std::string paragraph(const std::vector<std::string_view>& names) {
  constexpr size_t kWidth = 100;
  std::vector<std::string> lines(1);
  for (const std::string_view& name : names) {
    if (lines.back().size() + name.size() + 2 > kWidth) lines.emplace_back();
    lines.back() +=
        str("{}{}{}", lines.back().empty() ? "" : " ", name, &name == &names.back() ? "" : ",");
  }
  return join(lines, "\n");
}

std::string operator_list() {
  std::map<std::string_view, std::vector<std::string_view>> families;
  for (const auto& [name, entry] : all_operators()) families[entry.family].push_back(name);
  std::string text = str(
      "# ONNX operators\n\n"
      "<!-- Written by `make docs` from the table in src/onnx/operators.cpp. -->\n\n"
      "Lissom imports these {} operators, in opsets {} to {}. [onnx.md](onnx.md) has the limits.\n",
      all_operators().size(), kOldestOpset, kNewestOpset);
  for (const auto& [family, names] : families) {
    text += str("\n## {}\n\n{}\n", family, paragraph(names));
  }
  return text;
}

TEST(Docs, ListTheOperators) {
  const std::string list = operator_list();
  if (std::getenv("LISSOM_WRITE_DOCS") != nullptr) {
    write_file(LISSOM_OPERATOR_LIST, list);
  }
  EXPECT_EQ(map_file(LISSOM_OPERATOR_LIST).text(), list) << "`make docs` brings it up to date";
}

}  // namespace
}  // namespace lissom::onnx
