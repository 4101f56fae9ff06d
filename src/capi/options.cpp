#include "capi/options.h"

#include "base/byte_counts.h"
#include "base/parse_number.h"
#include "base/words.h"
#include "capi/guard.h"

namespace lissom::capi {
namespace {

std::optional<int> parse_count(std::string_view text) {
  const auto count = parse_number<int>(text);
  return count >= 0 ? count : std::nullopt;
}

void set_device(Settings& settings, std::string_view text) {
  const size_t colon = text.find(':');
  const bool is_numbered = colon != std::string_view::npos;
  const std::optional<DeviceKind> kind = parse_device_kind(text.substr(0, colon));
  const std::optional<int> index = is_numbered ? parse_count(text.substr(colon + 1)) : 0;
  if (!kind || !index || (is_numbered && kind == DeviceKind::Cpu)) {
    fail("unknown device \"{}\"; expected cpu, cuda, cuda:N, opencl or opencl:N", text);
  }
  settings.device = kind;
  settings.load.device_index = *index;
}

int parse_threads(std::string_view text) {
  const std::optional<int> count = parse_count(text);
  if (!count) fail("threads must be a count, or 0 for all, got \"{}\"", text);
  return *count;
}

}  // namespace

Settings read_settings(const lissom_options* options) {
  Settings settings;
  if (options == nullptr) return settings;
  for (const auto& [key, given] : options->entries) {
    const std::string_view value = trim(given);
    if (key == "device") {
      set_device(settings, value);
    } else if (key == "threads") {
      settings.load.threads = parse_threads(value);
    } else if (key == "memory_limit") {
      settings.load.memory_limit = parse_bytes(key, value);
    } else if (key == "check_weights") {
      settings.load.check_weights = parse_flag(key, value);
    } else if (key == "dependent_launch") {
      settings.load.serial_launch = !parse_flag(key, value);
    } else if (key == "cache") {
      settings.cache = settings.load.cache = parse_flag(key, value);
    } else if (key == "cache_dir") {
      settings.load.cache_dir = given;
    } else {
      settings.for_compiler[key] = value;
    }
  }
  return settings;
}

}  // namespace lissom::capi

using namespace lissom::capi;

lissom_error* lissom_options_create(lissom_options** options) {
  return guard([&] {
    required(options, "options");
    *options = new lissom_options;
  });
}

lissom_error* lissom_options_set(lissom_options* options, const char* key, const char* value) {
  return guard([&] {
    required(options, "options")->entries[required(key, "key")] = required(value, "value");
  });
}

void lissom_options_free(lissom_options* options) { delete options; }
