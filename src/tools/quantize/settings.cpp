#include "tools/quantize/settings.h"

#include <charconv>

#include "base/error.h"
#include "base/words.h"

namespace lissom::tools::quantize {
namespace {

template <class Number>
Number parse_number(std::string_view key, std::string_view text, Number least, Number most,
                    std::string_view expected) {
  Number number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc() && end == text.end() && number >= least && number <= most) return number;
  fail("{} must be {}, not \"{}\"", key, expected, text);
}

int64_t parse_count(std::string_view key, std::string_view text, int64_t least) {
  return parse_number<int64_t>(key, text, least, INT32_MAX, str("a count from {} up", least));
}

Method parse_method(std::string_view text) {
  for (const Method method : {Method::MinMax, Method::Percentile, Method::Entropy}) {
    if (text == to_string(method)) return method;
  }
  fail("unknown method \"{}\"; the methods are minmax, percentile and entropy", text);
}

void set(Settings& settings, const std::string& key, const std::string& value) {
  if (key == "method") {
    settings.method = parse_method(value);
  } else if (key == "percentile") {
    settings.percentile = parse_number(key, value, 50.0, 100.0, "from 50 to 100, such as 99.99");
  } else if (key == "max_error") {
    settings.max_error = parse_number(key, value, 0.0, 1.0, "from 0 to 1, such as 0.05 for 5%");
  } else if (key == "keep_worst") {
    settings.keep_worst = parse_count(key, value, 0);
  } else if (key == "batch_size") {
    settings.batch_size = parse_count(key, value, 1);
  } else if (key == "trial_samples") {
    settings.trial_samples = parse_count(key, value, 1);
  } else if (key == "sensitivity") {
    settings.measures_sensitivity = parse_flag(key, value);
  } else if (key == "read_table" || key == "write_table") {
    if (value.empty()) fail("{} must name a file", key);
    (key == "read_table" ? settings.read_table : settings.write_table) = value;
  } else if (key == "keep_fp32" || key == "operators" || key == "seed" || key == "size_names") {
    settings.compiler.set(key, value);
  } else {
    fail(
        "unknown option \"{}\"; the options for quantising are method, percentile, batch_size, "
        "max_error, keep_worst, keep_fp32, sensitivity, trial_samples, read_table, write_table, "
        "operators, seed, size_names and threads",
        key);
  }
}

}  // namespace

std::string_view to_string(Method method) {
  return method == Method::MinMax ? "minmax" : method == Method::Entropy ? "entropy" : "percentile";
}

Settings parse_settings(const std::map<std::string, std::string>& options) {
  Settings settings;
  for (const auto& [key, value] : options) set(settings, key, value);
  const auto refuse_both = [&](const std::string& a, const std::string& b) {
    if (options.contains(a) && options.contains(b)) fail("give {} or {}, not both", a, b);
  };
  refuse_both("max_error", "keep_worst");
  refuse_both("read_table", "method");
  refuse_both("read_table", "percentile");
  if (options.contains("percentile") && settings.method != Method::Percentile) {
    fail("the method {} takes no percentile", settings.method);
  }
  return settings;
}

}  // namespace lissom::tools::quantize
