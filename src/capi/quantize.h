// What `lissom quantize` and the Python module need of the quantiser. Like internal.h, it is not
// installed, and its functions throw.
#pragma once

#include <lissom/lissom.h>

#include "tools/quantize/report.h"

namespace lissom::capi {

LISSOM_API tools::QuantizeReport quantize(const tools::QuantizeRequest& request,
                                          const lissom_options* options);

// A value on the host, whose elements the result borrows. Null is an absent one.
LISSOM_API runtime::Object as_sample(const lissom_value* value);

// As in tools/quantize/describe.h.
LISSOM_API std::string progress_bar(std::string_view stage, int64_t done, int64_t total);
LISSOM_API std::string describe(const tools::QuantizeReport& report);

}  // namespace lissom::capi
