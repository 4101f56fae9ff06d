#include "driver/options.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/byte_counts.h"
#include "base/error.h"
#include "base/parse_number.h"
#include "base/words.h"
#include "kernel/target.h"

namespace lissom::driver {
namespace {

std::optional<int64_t> parse_count(std::string_view text) {
  const auto count = parse_number<int64_t>(text);
  return count >= 0 ? count : std::nullopt;
}

std::vector<int64_t> parse_sizes(std::string_view text, std::string_view entry) {
  std::vector<int64_t> sizes;
  if (text.empty() || text == "scalar") return sizes;
  for (const std::string_view part : split(text, "xX")) {
    const auto size = parse_count(part);
    if (!size) fail("\"{}\" in \"{}\" is not a size; write sizes as 1x3x224x224", part, entry);
    sizes.push_back(*size);
  }
  return sizes;
}

DType parse_precision(std::string_view value) {
  if (value == "fp32" || value == "tf32") return DType::F32;
  if (value == "fp16") return DType::F16;
  if (value == "bf16") return DType::BF16;
  fail("unknown precision \"{}\"; the precisions are fp32, tf32, fp16 and bf16", value);
}

double parse_seconds(std::string_view text) {
  const double seconds = parse_number<double>(text).value_or(-1);
  if (!std::isfinite(seconds) || seconds < 0) {
    fail("tune: \"{}\" is not a number of seconds", text);
  }
  return seconds;
}

// In the order of their levels, and each once.
std::string parse_targets(std::string_view value) {
  std::map<int, std::string> names;
  const kernel::Target first = kernel::find_target(split(value, ",")[0]);
  for (const std::string_view name : split(value, ",")) {
    const kernel::Target target = kernel::find_target(name);
    if (target.device != first.device) {
      fail("the targets {} and {} are for different kinds of device", first.name, target.name);
    }
    names[target.architecture] = target.name;
  }
  return join(names | std::views::values, ",");
}

std::vector<Shapes> parse_sets_of_shapes(std::string_view value) {
  std::vector<Shapes> sets;
  for (const std::string_view set : split(value, ";")) {
    if (!set.empty()) sets.push_back(parse_shapes(set));
  }
  return sets;
}

std::vector<std::string> parse_names(std::string_view value) {
  std::vector<std::string> names;
  for (const std::string_view name : split(value, ",")) {
    if (!name.empty() && std::ranges::count(names, name) == 0) names.emplace_back(name);
  }
  return names;
}

std::vector<std::string> parse_libraries(std::string_view value) {
  std::vector<std::string> names = parse_names(value);
  for (const std::string& name : names) {
    if (name != "tensorrt" && name != "cublas") {
      fail("offload: unknown library \"{}\"; the libraries are tensorrt and cublas", name);
    }
  }
  return names;
}

}  // namespace

Shapes parse_shapes(std::string_view text) {
  Shapes shapes;
  for (const std::string_view entry : split(text, ",")) {
    if (entry.empty()) continue;
    const size_t colon = entry.rfind(':');  // A name may have colons of its own, as x:0 does.
    if (colon == std::string_view::npos) {
      fail("\"{}\" is not a shape; write shapes as ids:1x128,mask:1x128", entry);
    }
    std::string_view name = trim(entry.substr(0, colon));
    if (name.size() > 2 && name.front() == name.back() && (name[0] == '\'' || name[0] == '"')) {
      name = name.substr(1, name.size() - 2);
    }
    if (!shapes.emplace(name, parse_sizes(trim(entry.substr(colon + 1)), entry)).second) {
      fail("the shape of \"{}\" is given twice", name);
    }
  }
  return shapes;
}

std::string spell_shapes(const Shapes& shapes) {
  std::vector<std::string> entries;
  for (const auto& [name, sizes] : shapes) entries.push_back(str("{}:{}", name, join(sizes, "x")));
  return join(entries, ",");
}

std::vector<ShapeProfile> Options::profiles() const {
  const size_t count =
      std::max({min_shapes.size(), opt_shapes.size(), max_shapes.size(), size_t{1}});
  const auto pick = [&](std::string_view option, const std::vector<Shapes>& sets, size_t i) {
    if (sets.size() <= 1) return sets.empty() ? Shapes() : sets[0];
    if (sets.size() < count) {
      fail("{} is given {} times for {} profiles; give it once, or once for each", option,
           sets.size(), count);
    }
    return sets[i];
  };
  std::vector<ShapeProfile> all(count);
  for (size_t i = 0; i < count; ++i) {
    all[i] = {pick("min_shapes", min_shapes, i), pick("opt_shapes", opt_shapes, i),
              pick("max_shapes", max_shapes, i)};
  }
  return all;
}

Shapes Options::likely_shapes() const { return opt_shapes.empty() ? Shapes() : opt_shapes[0]; }

std::vector<Options> Options::for_each_target() const {
  std::vector<Options> each;
  for (const std::string_view name : split(target, ",")) each.emplace_back(*this).target = name;
  return each;
}

void Options::set(std::string_view key, std::string_view value) {
  value = trim(value);
  if (key == "target") {
    target = parse_targets(value);
  } else if (key == "precision") {
    precision = parse_precision(value);
    allows_tf32 = value == "tf32";
  } else if (key == "size_names") {
    if (value != "equal" && value != "ignore")
      fail("size_names is equal or ignore, not \"{}\"", value);
    equal_names = value == "equal";
  } else if (key == "entry") {
    if (value != "plain" && value != "first" && value != "prompt" && value != "step")
      fail("entry is plain, first, prompt or step, not \"{}\"", value);
    entry = value;
  } else if (key == "tune") {
    tune_seconds = parse_seconds(value);
  } else if (key == "operators") {
    operators = value;
  } else if (key == "seed") {
    seed = parse_count(value);
    if (!seed) fail("\"{}\" is not a seed; write a whole number from 0 to 2^63 - 1", value);
  } else if (key == "keep_fp32") {
    keep_fp32 = parse_names(value);
  } else if (key == "output_names") {
    output_names = parse_names(value);
  } else if (key == "min_shapes" || key == "opt_shapes" || key == "max_shapes") {
    (key == "min_shapes"   ? min_shapes
     : key == "opt_shapes" ? opt_shapes
                           : max_shapes) =
        with_context(key, [&] { return parse_sets_of_shapes(value); });
  } else if (key == "fix_shapes") {
    fix_shapes = with_context(key, [&] { return parse_shapes(value); });
  } else if (key == "offload") {
    offload = parse_libraries(value);
  } else if (key == "workspace") {
    workspace_bytes = parse_bytes(key, value);
  } else if (key == "save_regions") {
    save_regions = value;
  } else {
    fail(
        "unknown option \"{}\"; the options are device, target, precision, opt_shapes, "
        "min_shapes, max_shapes, fix_shapes, size_names, output_names, keep_fp32, operators, seed, "
        "tune, entry, offload, workspace, save_regions, cache, cache_dir, threads, memory_limit, "
        "dependent_launch and check_weights",
        key);
  }
}

}  // namespace lissom::driver
