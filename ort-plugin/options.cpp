#include "options.h"

#include <lissom/lissom.h>
#include <onnxruntime_session_options_config_keys.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "base/error.h"
#include "base/words.h"

namespace lissom::ort {
namespace {

constexpr std::string_view kPrefix = "ep.lissomexecutionprovider.";

bool parse_flag(std::string_view text) { return lissom::parse_flag("it", text); }

uint64_t parse_number(std::string_view text) {
  const bool is_hex = text.starts_with("0x");
  uint64_t number = 0;
  const auto [end, error] =
      std::from_chars(text.begin() + (is_hex ? 2 : 0), text.end(), number, is_hex ? 16 : 10);
  if (error != std::errc() || end != text.end()) fail("\"{}\" is not a whole number", text);
  return number;
}

// Each of these gives the value of our own option, or nothing to leave that alone.
std::string same(const std::string& value) { return value; }
std::string as_flag(const std::string& value) { return parse_flag(value) ? "true" : "false"; }
std::string as_fp16(const std::string& value) { return parse_flag(value) ? "fp16" : ""; }
std::string as_bf16(const std::string& value) { return parse_flag(value) ? "bf16" : ""; }

// There, naming an input again begins another profile.
std::string as_sets_of_shapes(const std::string& value) {
  std::vector<std::vector<std::string>> sets;
  std::map<std::string, size_t> times;
  for (const std::string& entry : items_in(value, ",")) {
    const size_t set = times[std::string(trim(entry.substr(0, entry.rfind(':'))))]++;
    sets.resize(std::max(sets.size(), set + 1));
    sets[set].push_back(entry);
  }
  std::string text;
  for (const auto& set : sets) text += (text.empty() ? "" : ";") + join(set, ",");
  return text;
}

struct Synonym {
  std::string_view key;
  std::string_view ours;
  std::string (*translate)(const std::string& value);
};

constexpr auto kSynonyms = std::to_array<Synonym>({
    {"trt_fp16_enable", "precision", as_fp16},
    {"trt_bf16_enable", "precision", as_bf16},
    {"trt_profile_min_shapes", "min_shapes", as_sets_of_shapes},
    {"trt_profile_opt_shapes", "opt_shapes", as_sets_of_shapes},
    {"trt_profile_max_shapes", "max_shapes", as_sets_of_shapes},
    {"trt_engine_cache_enable", "cache", as_flag},
    {"trt_engine_cache_path", "cache_dir", same},
    {"trt_max_workspace_size", "workspace", same},
    {"trt_op_types_to_exclude", "op_types_to_exclude", same},
    {"trt_min_subgraph_size", "min_subgraph_size", same},
});

constexpr auto kWithoutEffect = std::to_array<std::string_view>({
    "trt_auxiliary_streams",
    "trt_build_heuristics_enable",
    "trt_builder_optimization_level",
    "trt_context_memory_sharing_enable",
    "trt_cuda_graph_enable",
    "trt_detailed_build_log",
    "trt_dla_core",
    "trt_dla_enable",
    "trt_dump_ep_context_model",
    "trt_dump_subgraphs",
    "trt_engine_cache_prefix",
    "trt_engine_decryption_enable",
    "trt_engine_decryption_lib_path",
    "trt_engine_hw_compatible",
    "trt_ep_context_embed_mode",
    "trt_ep_context_file_path",
    "trt_external_data_bytestream",
    "trt_external_data_bytestream_size",
    "trt_extra_plugin_lib_paths",
    "trt_force_sequential_engine_build",
    "trt_force_timing_cache",
    "trt_int8_calibration_table_name",
    "trt_int8_enable",
    "trt_int8_use_native_calibration_table",
    "trt_layer_norm_fp32_fallback",
    "trt_load_user_initializer",
    "trt_max_partition_iterations",
    "trt_onnx_bytestream",
    "trt_onnx_bytestream_size",
    "trt_onnx_model_folder_path",
    "trt_preview_features",
    "trt_sparsity_enable",
    "trt_tactic_sources",
    "trt_timing_cache_enable",
    "trt_timing_cache_path",
    "trt_weight_stripped_engine_enable",
});

// The TensorRT provider takes an empty value for none.
Entries in_our_words(const Entries& given, std::vector<std::string>& without_effect) {
  Entries ours;
  Entries sources;
  const auto set = [&](const std::string& key, const std::string& value, const std::string& from) {
    const auto [earlier, is_new] = ours.emplace(key, value);
    if (!is_new && earlier->second != value) {
      fail("{} and {} ask for different things: \"{}\" and \"{}\"", sources[key], from,
           earlier->second, value);
    }
    sources[key] = from;
  };
  for (const auto& entry : given) {
    const std::string& key = entry.first;
    const auto synonym = std::ranges::find(kSynonyms, key, &Synonym::key);
    if (std::ranges::count(kWithoutEffect, key) > 0) {
      without_effect.push_back(key);
    } else if (synonym == kSynonyms.end()) {
      set(key, entry.second, key);
    } else if (!entry.second.empty()) {
      const std::string value = with_context(key, [&] { return synonym->translate(entry.second); });
      if (!value.empty()) set(std::string(synonym->ours), value, key);
    }
  }
  return ours;
}

// Removes an entry, and gives what `parse` makes of it.
template <class Parse>
auto take(Entries& entries, const std::string& key, const Parse& parse) {
  const auto entry = entries.extract(key);
  const auto read = [&] { return std::optional(parse(entry.mapped())); };
  return entry ? with_context(key, read) : std::nullopt;
}

// ONNX Runtime keeps tensors in the memory of the device that the session chose. From the host's,
// a model may run anywhere.
void choose_device(Entries& entries, std::optional<int> ordinal) {
  const std::optional<uint64_t> number = take(entries, "device_id", parse_number);
  std::string device = take(entries, "device", same).value_or("");
  const auto refuse = [&](const std::string& asked) {
    fail(
        "{}, but the session has Lissom's device cuda:{}; give it the one that you want, from "
        "get_ep_devices()",
        asked, *ordinal);
  };
  if (ordinal) {
    if (number && *number != *ordinal) refuse(str("device_id is {}", *number));
    const std::string own = str("cuda:{}", *ordinal);
    if (!device.empty() && device != "cuda" && device != own) refuse("device is " + device);
    device = own;
  } else if (number) {
    if (device == "cpu" || device.find(':') != std::string::npos) {
      fail("device_id cannot go with the device {}", device);
    }
    device = str("{}:{}", device.empty() ? "cuda" : device, *number);
  }
  if (device.empty() && !entries.contains("target")) device = "cpu";
  if (!device.empty()) entries["device"] = device;
}

void* take_stream(Entries& entries, bool has_gpu) {
  const std::optional<bool> is_promised = take(entries, "has_user_compute_stream", parse_flag);
  const std::optional<uint64_t> address = take(entries, "user_compute_stream", parse_number);
  if (!address) {
    if (!is_promised.value_or(false)) return nullptr;
    fail("has_user_compute_stream is true, but there is no user_compute_stream");
  }
  // Alone, 0 is CUDA's default stream.
  if (*address == 0 && !is_promised.value_or(true)) return nullptr;
  if (!has_gpu) fail("user_compute_stream needs one of Lissom's GPU devices");
  return *address == 0 ? LISSOM_DEFAULT_STREAM : std::bit_cast<void*>(*address);
}

ContextOptions read_context_options(Entries configuration) {
  return {
      take(configuration, kOrtSessionOptionEpContextEnable, parse_flag).value_or(false),
      take(configuration, kOrtSessionOptionEpContextEmbedMode, parse_flag).value_or(false),
      configuration[kOrtSessionOptionEpContextFilePath],
      configuration[kOrtSessionOptionEpContextNodeNamePrefix],
  };
}

}  // namespace

std::vector<std::string> items_in(std::string_view list, std::string_view separator) {
  std::vector<std::string> items;
  for (const std::string_view item : split(list, separator)) {
    if (!item.empty()) items.emplace_back(item);
  }
  return items;
}

ProviderOptions read_options(const Entries& configuration, std::optional<int> ordinal) {
  Entries given;
  for (const auto& [key, value] : configuration) {
    if (key.starts_with(kPrefix)) given[key.substr(kPrefix.size())] = trim(value);
  }
  ProviderOptions options{.context = read_context_options(configuration)};
  Entries& entries = options.for_lissom = in_our_words(given, options.without_effect);
  const auto names = items_in(take(entries, "op_types_to_exclude", same).value_or(""), ",");
  options.excluded_operators = {names.begin(), names.end()};
  options.least_nodes = take(entries, "min_subgraph_size", parse_number).value_or(1);
  options.stream = take_stream(entries, ordinal.has_value());
  choose_device(entries, ordinal);
  if (const std::string& entry = entries.try_emplace("entry", "plain").first->second;
      entry != "plain") {
    fail("entry: a session has no states, so it can only be plain, not \"{}\"", entry);
  }
  if (entries.contains("output_names")) {
    fail("output_names: a provider cannot change the outputs of a session");
  }
  capi::check_options(entries);
  // Lissom would say so itself, but for each region and not in the session's log.
  if (given.contains("trt_max_workspace_size") && !entries.contains("offload")) {
    entries.erase("workspace");
    options.without_effect.emplace_back("trt_max_workspace_size without offload");
  }
  return options;
}

}  // namespace lissom::ort
