#include "tools/quantize/table.h"

#include <bit>
#include <charconv>

#include "base/error.h"
#include "base/words.h"

namespace lissom::tools::quantize {
namespace {

// It names the calibrator that trtexec reads tables with.
constexpr std::string_view kHeader = "TRT-101600-EntropyCalibration2";
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  if (!text.empty()) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
  return line;
}

void check_header(std::string_view line) {
  if (!line.starts_with("TRT-")) {
    fail("not a TensorRT calibration table, which is UTF-8 text that starts with a line like {}",
         kHeader);
  }
  if (line.ends_with("LegacyCalibration"))
    fail("tables of the legacy calibrator are not supported");
}

// TensorRT writes no leading zeros, but only 0 has any. So fewer digits mean a truncated file.
float parse_scale(std::string_view digits) {
  uint32_t bits = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), bits, 16);
  if (error != std::errc() || end != digits.end() || (digits.size() != 8 && bits != 0)) {
    fail("\"{}\" is not a scale; write the eight hexadecimal digits of a float, such as 3c010204",
         digits);
  }
  return std::bit_cast<float>(bits);
}

void add_entry(std::string_view line, Scales& scales) {
  const size_t colon = line.rfind(':');  // A name may have colons of its own, as x:0 does.
  if (colon == std::string_view::npos) fail("expected NAME: SCALE, got \"{}\"", line);
  const std::string_view name = trim(line.substr(0, colon));
  const float scale = parse_scale(trim(line.substr(colon + 1)));
  const float earlier = scales.emplace(name, scale).first->second;
  if (std::bit_cast<uint32_t>(earlier) != std::bit_cast<uint32_t>(scale)) {
    fail("\"{}\" has another scale on an earlier line", name);
  }
}

}  // namespace

Scales parse_table(std::string_view text) {
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  Scales scales;
  bool has_header = false;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = trim(take_line(text));
    if (line.empty()) continue;
    with_context(str("line {}", number),
                 [&] { has_header ? add_entry(line, scales) : check_header(line); });
    has_header = true;
  }
  if (!has_header) fail("the file is empty");
  return scales;
}

std::string format_table(const Scales& scales) {
  std::string text = str("{}\n", kHeader);
  for (const auto& [name, scale] : scales) {
    if (trim(name) != name || name.find_first_of("\r\n") != std::string::npos) {
      fail("a table cannot hold the name \"{}\", for its blanks or line breaks", name);
    }
    text += str("{}: {:08x}\n", name, std::bit_cast<uint32_t>(scale));
  }
  return text;
}

}  // namespace lissom::tools::quantize
