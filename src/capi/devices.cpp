#include "runtime/devices.h"

#include <span>

#include "capi/guard.h"

using namespace lissom;
using namespace lissom::capi;

namespace {

void copy_text(std::span<char> to, const std::string& text) {
  to[text.copy(to.data(), to.size() - 1)] = '\0';
}

}  // namespace

const char* lissom_version() { return LISSOM_VERSION; }

lissom_error* lissom_device_count(size_t* count) {
  return guard([&] { *required(count, "count") = runtime::list_devices().size(); });
}

lissom_error* lissom_device_get(size_t index, lissom_device_info* info) {
  return guard([&] {
    const std::vector<runtime::DeviceInfo> devices = runtime::list_devices();
    require_index(index, devices.size(), "device");
    const runtime::DeviceInfo& device = devices[index];
    const bool is_cpu = device.kind == DeviceKind::Cpu;
    copy_text(sized(info, "info").id, is_cpu ? "cpu" : str("{}:{}", device.kind, device.index));
    copy_text(info->name, device.name);
    copy_text(info->target, device.target);
    info->processors = device.processors;
    info->memory_bytes = device.memory_bytes;
  });
}
