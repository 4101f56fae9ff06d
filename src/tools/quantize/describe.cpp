#include "tools/quantize/describe.h"

#include <algorithm>
#include <span>

#include "base/words.h"

namespace lissom::tools::quantize {
namespace {

using Layer = QuantizeReport::Layer;

std::string describe_errors(const QuantizeReport& report) {
  if (report.outputs.empty()) return "The error was not measured, since there was no data.\n";
  std::string text = str("\nError against fp32, on {} in {}:\n", counted(report.samples, "sample"),
                         counted(report.batches, "batch", "batches"));
  for (const auto& [name, error, agreement] : report.outputs) {
    text += str("  {:>9.3g}  {}", error, name);
    if (agreement) text += str(" (same top class in {:.1f}% of rows)", 100 * *agreement);
    text += '\n';
  }
  return text;
}

std::string describe_sensitivities(std::vector<Layer> layers) {
  std::erase_if(layers, [](const Layer& layer) { return !layer.sensitivity; });
  if (layers.empty()) return "";
  std::ranges::stable_sort(layers, std::greater(), &Layer::sensitivity);
  std::string text = "\nError with one layer alone in INT8, and what became of it:\n";
  for (const Layer& layer : layers) {
    text += str("  {:>9.3g}  {}  {} ({})\n", *layer.sensitivity,
                layer.why_float.empty() ? "int8" : "fp32", layer.name, layer.op_type);
  }
  return text;
}

// Those that no measurement decided on.
std::string describe_floats(const std::vector<Layer>& layers) {
  constexpr size_t kNamesShown = 5;
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const Layer& layer : layers) {
    if (!layer.why_float.empty() && !layer.sensitivity)
      by_reason[layer.why_float].push_back(layer.name);
  }
  std::string text = by_reason.empty() ? "" : "\nLeft in floating point:\n";
  for (const auto& [reason, names] : by_reason) {
    text += str("  {}", join(std::span(names).first(std::min(names.size(), kNamesShown))));
    if (names.size() > kNamesShown) text += str(" and {} more", names.size() - kNamesShown);
    text += str(": {}\n", reason);
  }
  return text;
}

}  // namespace

std::string progress_bar(std::string_view stage, int64_t done, int64_t total) {
  constexpr int64_t kWidth = 30;
  const std::string filled(done * kWidth / std::max<int64_t>(total, 1), '#');
  return str("\r{:<30} [{:<{}}] {}/{}{}", stage, filled, kWidth, done, total,
             done == total ? "\n" : "");
}

std::string describe(const QuantizeReport& report) {
  const int64_t coded = std::ranges::count(report.layers, "", &Layer::why_float);
  return str("{} of {} {} in INT8 ({}), in {:.1f} MB.\n", coded,
             counted(std::ssize(report.layers), "layer"), coded == 1 ? "is" : "are", report.method,
             static_cast<double>(report.bytes) / 1e6) +
         describe_sensitivities(report.layers) + describe_floats(report.layers) +
         describe_errors(report);
}

}  // namespace lissom::tools::quantize
