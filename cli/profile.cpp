#include "profile.h"

#include <algorithm>
#include <map>

#include "base/file.h"
#include "base/str.h"
#include "json.h"

namespace lissom::cli {
namespace {

using Cost = tools::Profile::Cost;
using Launch = tools::Profile::Launch;

// Not for a kernel whose work is not known, or whose time is lost in the noise.
std::optional<double> roofline_share(const Cost& cost) {
  const double least = cost.compute_seconds + cost.memory_seconds;
  return least > 0 && cost.seconds > 0 ? std::optional(least / cost.seconds) : std::nullopt;
}

const char* limit_of(const Cost& cost) {
  return cost.compute_seconds > cost.memory_seconds ? "compute" : "memory";
}

// "matmul" of "matmul_12".
std::string template_of(const Launch& launch) {
  const size_t end = launch.kernel.find_last_not_of("0123456789");
  const bool is_numbered =
      end + 1 < launch.kernel.size() && end != std::string::npos && launch.kernel[end] == '_';
  return is_numbered ? launch.kernel.substr(0, end) : launch.kernel;
}

Json to_json(const Cost& cost) {
  const std::optional<double> share = roofline_share(cost);
  return {{"calls", cost.calls},
          {"ms", cost.seconds * 1e3},
          {"flops", cost.flops},
          {"bytes", cost.bytes},
          {"roofline_share", or_null(share)},
          {"limit", share ? Json(limit_of(cost)) : Json()}};
}

Json to_json(const Launch& launch) {
  Json json = {{"kernel", launch.kernel}, {"nodes", launch.nodes}, {"origin", launch.origin}};
  json.update(to_json(launch.cost));
  return json;
}

Json to_json(const tools::Profile& profile) {
  const runtime::Peaks& peaks = profile.peaks;
  const Json flops = {{"f64", peaks.f64},
                      {"f32", peaks.f32},
                      {"tf32", peaks.tf32},
                      {"half", peaks.half},
                      {"int8", peaks.int8}};
  Json json = {{"device", profile.device},
               {"peaks",
                {{"is_measured", peaks.is_measured},
                 {"bytes_per_second", peaks.bytes},
                 {"flops_per_second", flops}}},
               {"run_ms", profile.run_seconds * 1e3}};
  json.update(to_json(profile.total));
  json["launches"] = Json::array();
  for (const Launch& launch : profile.launches) json["launches"].push_back(to_json(launch));
  return json;
}

void show_row(const Cost& cost, const Cost& total, const std::string& label) {
  const std::optional<double> share = roofline_share(cost);
  print(str("{:10.1f} {:5.1f}% {:6} {:9.1f} {:8.2f}  {:>12}  {}\n", cost.seconds * 1e6,
            total.seconds > 0 ? 100 * cost.seconds / total.seconds : 0, cost.calls,
            cost.flops / 1e6, cost.bytes / 1e6,
            share ? str("{:.0f}% {:<7}", 100 * *share, limit_of(cost)) : "", label));
}

using Rows = std::vector<std::pair<std::string, Cost>>;

void show_table(Rows rows, const Cost& total, std::string_view heading) {
  print(str("{:>10} {:>6} {:>6} {:>9} {:>8}  {:<12}  {}\n", "us", "time", "calls", "MFLOP", "MB",
            "of roofline", heading));
  std::ranges::stable_sort(rows, std::greater(),
                           [](const auto& row) { return row.second.seconds; });
  for (const auto& [label, cost] : rows) show_row(cost, total, label);
}

}  // namespace

void show(const tools::Profile& profile, bool json) {
  if (json) return print_json(to_json(profile));
  Rows launches;
  std::map<std::string, Cost> templates;
  for (const Launch& launch : profile.launches) {
    launches.emplace_back(str("{:<20} {}", launch.kernel, launch.origin), launch.cost);
    templates[template_of(launch)] += launch.cost;
  }
  show_table(launches, profile.total, str("{:<20} origin", "kernel"));
  print("\n");
  show_table({templates.begin(), templates.end()}, profile.total, "template");
  show_row(profile.total, profile.total, "all kernels");

  const runtime::Peaks& peaks = profile.peaks;
  print(str("\nA whole run takes {:.1f} us on {}.\n", profile.run_seconds * 1e6, profile.device));
  print(str(
      "Its peaks, {}: {:.0f} GB/s; {:.0f} GFLOP/s in f32, {:.0f} in half types, {:.0f} in int8.\n",
      peaks.is_measured ? "as measured" : "by its clocks", peaks.bytes / 1e9, peaks.f32 / 1e9,
      peaks.half / 1e9, peaks.int8 / 1e9));
}

void write_trace(const tools::Profile& profile, const std::string& path) {
  Json events = Json::array();
  events.push_back(
      {{"ph", "M"}, {"pid", 0}, {"name", "process_name"}, {"args", {{"name", profile.device}}}});
  double start = 0;
  for (const auto& [position, seconds] : profile.calls) {
    const Launch& launch = profile.launches[position];
    events.push_back({{"ph", "X"},
                      {"pid", 0},
                      {"tid", 0},
                      {"name", launch.nodes.empty() ? launch.kernel : join(launch.nodes)},
                      {"cat", template_of(launch)},
                      {"ts", start},
                      {"dur", seconds * 1e6},
                      {"args", to_json(launch)}});
    start += seconds * 1e6;
  }
  write_file(path, dump({{"traceEvents", events}, {"displayTimeUnit", "ns"}}, -1) + "\n");
}

}  // namespace lissom::cli
