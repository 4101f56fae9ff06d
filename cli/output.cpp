#include "output.h"

#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace lissom::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr double kMilli = 1e3;
constexpr double kMicro = 1e6;

template <class... Args>
void line(std::string_view pattern, const Args&... args) {
  print(str(pattern, args...) + "\n");
}

void print_json(const Json& json) {
  line("{}", json.dump(2, ' ', false, Json::error_handler_t::replace));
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

Json to_json(const std::vector<tools::Inspection::Port>& ports) {
  Json list = Json::array();
  for (const auto& port : ports) {
    Json shape = Json::array();
    for (const std::string& size : port.shape) {
      const Json number = Json::parse(size, nullptr, /*allow_exceptions=*/false);
      shape.push_back(number.is_number_unsigned() ? number : Json(size));
    }
    list.push_back({{"name", port.name}, {"dtype", to_string(port.dtype)}, {"shape", shape}});
  }
  return list;
}

Json to_json(const tools::Inspection& program) {
  return {{"device", program.device},
          {"target", program.target},
          {"inputs", to_json(program.inputs)},
          {"outputs", to_json(program.outputs)},
          {"metadata", program.metadata},
          {"kernels", program.kernels},
          {"launches", program.launches},
          {"code_bytes", program.code_bytes},
          {"weight_bytes", program.weight_bytes},
          {"arena_bytes", program.arena_bytes ? Json(*program.arena_bytes) : Json()}};
}

Json to_json(const tools::Timing& timing) {
  Json json = {{"runs", timing.runs},
               {"first_ms", timing.first * kMilli},
               {"min_ms", timing.minimum * kMilli},
               {"median_ms", timing.median * kMilli},
               {"p99_ms", timing.p99 * kMilli},
               {"pipelined_ms", timing.pipelined * kMilli},
               {"arena_bytes", timing.arena_bytes}};
  for (const auto& launch : timing.launches) {
    json["launches"].push_back(
        {{"kernel", launch.kernel}, {"origin", launch.origin}, {"ms", launch.seconds * kMilli}});
  }
  return json;
}

void show_launches(const std::vector<tools::Timing::Launch>& launches) {
  double total = 0;
  for (const auto& launch : launches) total += launch.seconds;
  line("{:>10} {:>6}  {:<32} {}", "us", "share", "kernel", "origin");
  for (const auto& launch : launches) {
    line("{:10.1f} {:5.1f}%  {:<32} {}", launch.seconds * kMicro, 100 * launch.seconds / total,
         launch.kernel, launch.origin);
  }
  line("{:10.1f}         in {} launches\n", total * kMicro, launches.size());
}

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail("cannot write to standard output: {}", std::strerror(errno));
  }
}

void show(const Compiled& compiled, bool json) {
  const auto& [path, target, seconds] = compiled;
  if (json) return print_json({{"path", path}, {"target", target}, {"seconds", seconds}});
  line("{}: compiled for {} in {:.1f} s", path, target, seconds);
}

void show(const Outputs& outputs, bool json) {
  Json list = Json::array();
  for (const auto& [name, tensor] : outputs) {
    const auto [min, max, mean] = summarize(tensor);
    list.push_back({{"name", name},
                    {"dtype", to_string(tensor.dtype())},
                    {"shape", tensor.shape()},
                    {"min", min},
                    {"max", max},
                    {"mean", mean}});
    if (json) continue;
    line("{}: {}{}  min {:.6g}  max {:.6g}  mean {:.6g}", name, tensor.dtype(), tensor.shape(), min,
         max, mean);
  }
  if (json) print_json({{"outputs", list}});
}

void show(const tools::Timing& timing, bool json) {
  if (json) return print_json(to_json(timing));
  if (!timing.launches.empty()) show_launches(timing.launches);
  line("median     {:.4f} ms  (min {:.4f}, p99 {:.4f}, of {} runs)", timing.median * kMilli,
       timing.minimum * kMilli, timing.p99 * kMilli, timing.runs);
  line("pipelined  {:.4f} ms", timing.pipelined * kMilli);
  line("first run  {:.4f} ms", timing.first * kMilli);
  line("arena      {}", spell_bytes(timing.arena_bytes));
}

void show(const std::vector<tools::Inspection>& programs, bool json) {
  if (json) {
    Json list = Json::array();
    for (const auto& program : programs) list.push_back(to_json(program));
    return print_json({{"programs", list}});
  }
  for (const auto& program : programs) {
    line("target    {} ({})", program.target, program.device);
    for (const auto& port : program.inputs) {
      line("input     {}: {}{}", port.name, port.dtype, port.shape);
    }
    for (const auto& port : program.outputs) {
      line("output    {}: {}{}", port.name, port.dtype, port.shape);
    }
    for (const auto& [key, value] : program.metadata) line("metadata  {}: {}", key, value);
    line("code      {} in {} kernels, {} launches a run", spell_bytes(program.code_bytes),
         program.kernels, program.launches);
    line("weights   {}", spell_bytes(program.weight_bytes));
    if (program.arena_bytes) line("arena     {}", spell_bytes(*program.arena_bytes));
  }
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
    line("{:<7} {:<10} {}, {} processors, {}", device.id, device.target, device.name,
         device.processors, spell_bytes(device.memory_bytes));
  }
  if (json) print_json({{"devices", list}});
}

}  // namespace lissom::cli
