#include "capi/quantize.h"

#include "base/error.h"
#include "capi/objects.h"
#include "capi/options.h"
#include "tools/quantize/describe.h"
#include "tools/quantize/quantize.h"

namespace lissom::capi {

tools::QuantizeReport quantize(const tools::QuantizeRequest& request,
                               const lissom_options* options) {
  const Settings given = read_settings(options);
  if (given.device.value_or(DeviceKind::Cpu) != DeviceKind::Cpu) {
    fail("quantising runs on the CPU, and takes no device; its result runs on any");
  }
  tools::quantize::Settings settings = tools::quantize::parse_settings(given.for_compiler);
  settings.load = given.load;
  return tools::quantize::quantize_model(request, settings);
}

runtime::Object as_sample(const lissom_value* value) { return to_object(value, {}); }

std::string progress_bar(std::string_view stage, int64_t done, int64_t total) {
  return tools::quantize::progress_bar(stage, done, total);
}

std::string describe(const tools::QuantizeReport& report) {
  return tools::quantize::describe(report);
}

}  // namespace lissom::capi
