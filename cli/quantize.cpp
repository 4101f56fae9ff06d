#include "quantize.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "base/error.h"
#include "base/extension.h"
#include "capi/quantize.h"
#include "inputs.h"
#include "json.h"

namespace lissom::cli {
namespace {

namespace fs = std::filesystem;

// Hidden files are not the user's: macOS leaves a ._NAME beside each file that it copies.
bool holds_arrays(const fs::path& file) {
  const std::string name = file.filename();
  return (has_extension(name, ".npy") || has_extension(name, ".npz")) && !name.starts_with('.');
}

std::vector<std::string> files_in(const std::string& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return {path};
  std::vector<std::string> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    if (holds_arrays(entry.path())) files.push_back(entry.path());
  }
  if (error) fail("{}: cannot open: {}", path, error.message());
  if (files.empty()) {
    fail("{}: it has no .npy or .npz files; save samples as the arrays that the model takes", path);
  }
  std::ranges::sort(files);
  return files;
}

// On a terminal. It ends its line if an error comes first.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (is_open_) std::fputs("\n", stderr);
  }

  void operator()(std::string_view stage, int64_t done, int64_t total) {
    if (isatty(STDERR_FILENO) == 0) return;
    std::fputs(capi::progress_bar(stage, done, total).c_str(), stderr);
    is_open_ = done < total;
  }

 private:
  bool is_open_ = false;
};

Json to_json(const tools::QuantizeReport& report) {
  Json json = {{"method", report.method}, {"samples", report.samples}, {"batches", report.batches},
               {"bytes", report.bytes},   {"layers", Json::array()},   {"outputs", Json::array()}};
  for (const auto& [name, op_type, why_float, sensitivity] : report.layers) {
    json["layers"].push_back({{"name", name},
                              {"op_type", op_type},
                              {"why_float", why_float.empty() ? Json() : Json(why_float)},
                              {"sensitivity", or_null(sensitivity)}});
  }
  for (const auto& [name, error, agreement] : report.outputs) {
    json["outputs"].push_back(
        {{"name", name}, {"error", error}, {"agreement", or_null(agreement)}});
  }
  return json;
}

}  // namespace

void quantize(const Arguments& args) {
  ProgressBar bar;
  tools::QuantizeRequest request = {args.model, args.output, {}, std::ref(bar)};
  for (const std::string& path : args.inputs) {
    for (const std::string& file : files_in(path)) {
      request.samples.push_back({file, [file] { return read_named_arrays(file); }});
    }
  }
  const tools::QuantizeReport report = capi::quantize(request, options_of(args).get());
  if (!args.json) return print(capi::describe(report));
  print_json(to_json(report));
}

}  // namespace lissom::cli
