#include "output.h"

#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <limits>

#include "base/error.h"
#include "base/words.h"
#include "json.h"

namespace lissom::cli {
namespace {

constexpr double kMilli = 1e3;

// Each is NaN for no elements, and the mean is if any element is.
struct Summary {
  double min = std::numeric_limits<double>::quiet_NaN();
  double max = min;
  double mean = 0;
};

Summary summarize(const Tensor& tensor) {
  Summary summary;
  const int64_t count = tensor.count();
  for (int64_t i = 0; i < count; ++i) {
    const double value = tensor.get_float(i);
    summary.min = std::fmin(summary.min, value);
    summary.max = std::fmax(summary.max, value);
    summary.mean += value;
  }
  summary.mean = count == 0 ? summary.min : summary.mean / static_cast<double>(count);
  return summary;
}

// Prints it, unless JSON is wanted.
Json show_value(const std::string& name, const runtime::Object& value, bool json) {
  const Tensor& tensor = value.tensor;
  const bool is_tensor = value.kind == runtime::Object::Kind::Tensor;
  Json entry = Json::object();
  std::string text = str("{}: {}", name, tools::type_of(value));
  if (is_tensor) entry = {{"dtype", to_string(tensor.dtype())}, {"shape", tensor.shape()}};
  if (is_tensor && !is_coded(tensor.dtype())) {
    const auto [min, max, mean] = summarize(tensor);
    entry.update({{"min", min}, {"max", max}, {"mean", mean}});
    text += str("  min {:.6g}  max {:.6g}  mean {:.6g}", min, max, mean);
  }
  if (!json) line("{}", text);
  if (value.kind == runtime::Object::Kind::Nothing) entry["absent"] = true;
  if (value.kind == runtime::Object::Kind::Sequence) entry["items"] = Json::array();
  for (size_t i = 0; i < value.items.size(); ++i) {
    entry["items"].push_back(show_value(str("{}/{}", name, i), value.items[i], json));
  }
  return entry;
}

std::string pins_for(const tools::CheckReport& report, std::string pinned) {
  for (const auto& overflow : report.overflows)
    pinned += (pinned.empty() ? "" : ",") + overflow.node;
  return pinned;
}

// An infinite error comes out as null.
Json to_json(const tools::CheckReport& report, const std::string& pins) {
  Json json = {{"passed", report.passed},
               {"against", report.has_saved_outputs ? "saved" : "unoptimised"},
               {"tolerance", report.tolerance},
               {"inputs", report.inputs},
               {"outputs", Json::array()},
               {"warnings", report.warnings},
               {"overflows", Json::array()},
               {"keep_fp32", pins},
               {"cause", nullptr}};
  for (const auto& output : report.outputs) {
    json["outputs"].push_back({{"name", output.name},
                               {"type", output.type},
                               {"error", output.error},
                               {"tolerance", output.tolerance},
                               {"has_nan", output.has_nan},
                               {"passed", output.passed}});
  }
  for (const auto& overflow : report.overflows) {
    json["overflows"].push_back({{"node", overflow.node}, {"peak", overflow.peak}});
  }
  if (const auto& cause = report.cause) {
    json["cause"] = {{"kind", cause->kind},
                     {"node", cause->node},
                     {"fused", cause->fused},
                     {"message", cause->message}};
  }
  return json;
}

Json to_json(const tools::Tuning& tuning) {
  Json rows = Json::array();
  for (const tools::Tuning::Row& row : tuning.rows) {
    rows.push_back({{"task", row.task},
                    {"origin", row.origin},
                    {"calls", row.calls},
                    {"choice", row.choice},
                    {"candidate", row.candidate},
                    {"ms", row.seconds * kMilli},
                    {"is_chosen", row.is_chosen}});
  }
  return {{"shapes", tuning.shapes},           {"untuned_ms", tuning.untuned * kMilli},
          {"tuned_ms", tuning.tuned * kMilli}, {"trials", tuning.trials},
          {"failures", tuning.failures},       {"candidates", rows}};
}

Json to_json(const tools::Latency& latency, double first) {
  return {{"runs", latency.runs},
          {"first_ms", first * kMilli},
          {"min_ms", latency.minimum * kMilli},
          {"median_ms", latency.median * kMilli},
          {"p99_ms", latency.p99 * kMilli}};
}

std::string spell(const tools::Latency& latency) {
  return str("{:.4f} ms  (min {:.4f}, p99 {:.4f}, of {} runs)", latency.median * kMilli,
             latency.minimum * kMilli, latency.p99 * kMilli, latency.runs);
}

Json to_json(const tools::Timing& timing) {
  Json shapes = Json::array();
  for (const auto& [inputs, first, latency] : timing.shapes) {
    shapes.emplace_back(Json{{"inputs", inputs}}).update(to_json(latency, first));
  }
  Json json = to_json(timing.latency, timing.shapes[0].first);
  json.update({{"callers", timing.callers},
               {"runs_per_second", timing.runs_per_second},
               {"pipelined_ms", timing.pipelined * kMilli},
               {"arena_bytes", timing.arena_bytes},
               {"images", timing.images},
               {"spilled_textures", timing.spilled_textures},
               {"shapes", shapes}});
  if (timing.enqueue) json["enqueue_ms"] = *timing.enqueue * kMilli;
  if (timing.with_copies) json["with_copies_ms"] = *timing.with_copies * kMilli;
  return json;
}

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("cannot write to standard output: {}", std::strerror(errno));
  }
}

std::string spell_bytes(int64_t bytes) {
  if (bytes < 1024) return str("{} bytes", bytes);
  double count = static_cast<double>(bytes) / 1024;
  for (const char* unit : {"KiB", "MiB"}) {
    if (count < 1024) return str("{:.1f} {}", count, unit);
    count /= 1024;
  }
  return str("{:.1f} GiB", count);
}

void show(const Compiled& compiled, bool json) {
  const auto& [path, target, seconds, tunings] = compiled;
  if (json) {
    Json report = {{"path", path}, {"target", target}, {"seconds", seconds}};
    for (const tools::Tuning& tuning : tunings) report["tuning"].push_back(to_json(tuning));
    return print_json(report);
  }
  for (const tools::Tuning& tuning : tunings) {
    line("tuned{}{}: {:.4f} ms, from {:.4f} ms, in {}", tuning.shapes.empty() ? "" : " at ",
         tuning.shapes, tuning.tuned * kMilli, tuning.untuned * kMilli,
         counted(tuning.trials, "trial"));
    for (const std::string& failure : tuning.failures) line("a trial was dropped: {}", failure);
  }
  line("{}: compiled for {} in {:.1f} s", path, target, seconds);
}

void show(const tools::Outputs& outputs, bool json) {
  Json list = Json::array();
  for (const auto& [name, value] : outputs) {
    Json& entry = list.emplace_back(Json{{"name", name}});
    entry.update(show_value(name, value, json));
  }
  if (json) print_json({{"outputs", list}});
}

void show(const tools::CheckReport& report, const std::string& pinned, bool json) {
  if (json) return print_json(to_json(report, pins_for(report, pinned)));
  for (const auto& [name, type] : report.inputs) line("input     {}: {}", name, type);
  for (const auto& output : report.outputs) {
    const bool is_as_expected = output.expected_type.empty() || output.expected_type == output.type;
    line("output    {}: {}  error {:.2g}{}{}{}{}", output.name, output.type, output.error,
         output.tolerance == report.tolerance ? "" : str(" of at most {:g}", output.tolerance),
         is_as_expected ? "" : "  expected " + output.expected_type,
         output.has_nan ? "  holds NaN" : "", output.passed ? "" : "  FAILED");
  }
  for (const std::string& warning : report.warnings) line("warning   {}", warning);
  for (const auto& overflow : report.overflows) {
    line("{} {}: values reach {:.3g}", overflow.peak > 1 ? "overflow " : "underflow",
         overflow.origin, overflow.peak);
  }
  if (report.cause) line("cause     {}", report.cause->message);
  if (report.cause && report.cause->fused.size() > 1) {
    line("          Its kernel computes the nodes {}", join(report.cause->fused));
  }
  if (!report.overflows.empty())
    line("advice    pin them with --keep-fp32 '{}'", pins_for(report, pinned));
  line("{} against {}, with the tolerance {:g}", report.passed ? "passed" : "FAILED",
       report.has_saved_outputs ? "the saved outputs" : "an unoptimised run", report.tolerance);
}

void show(const tools::Timing& timing, bool json) {
  if (json) return print_json(to_json(timing));

  for (size_t i = 0; timing.shapes.size() > 1 && i < timing.shapes.size(); ++i) {
    const auto& [inputs, first, latency] = timing.shapes[i];
    for (const auto& [name, type] : inputs) line("input      {}: {}", name, type);
    line("  median   {}, first {:.4f} ms", spell(latency), first * kMilli);
  }
  line("median     {}", spell(timing.latency));
  line("throughput {:.1f} runs/s{}", timing.runs_per_second,
       timing.callers > 1 ? str(", by {} callers", timing.callers) : "");
  line("pipelined  {:.4f} ms", timing.pipelined * kMilli);
  if (timing.enqueue) line("enqueue    {:.4f} ms", *timing.enqueue * kMilli);
  if (timing.with_copies)
    line("from host  {:.4f} ms, with the copies", *timing.with_copies * kMilli);
  line("first run  {:.4f} ms", timing.shapes[0].first * kMilli);
  line("arena      {}", spell_bytes(timing.arena_bytes));
  if (timing.images + timing.spilled_textures == 0) return;
  line("textures   {} in images, {} too large and in buffers", timing.images,
       timing.spilled_textures);
}

void show(const std::vector<lissom_device_info>& devices, bool json) {
  Json list = Json::array();
  for (const lissom_device_info& device : devices) {
    list.push_back({{"id", device.id},
                    {"name", device.name},
                    {"target", device.target},
                    {"processors", device.processors},
                    {"memory_bytes", device.memory_bytes}});
    if (json) continue;
    line("{:<9} {:<10} {}, {}, {}", device.id, device.target, device.name,
         counted(device.processors, "processor"), spell_bytes(device.memory_bytes));
  }
  if (json) print_json({{"devices", list}});
}

}  // namespace lissom::cli
