// libFuzzer's target. Any text gets an error that names its place, or else is a module that prints
// and parses back to the same. test_text runs it on the inputs in found/, which once failed.
#include <cstdint>

#include "base/error.h"
#include "text/text.h"
#include "text/tokens.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  using namespace lissom;  // NOLINT(google-build-using-namespace)
  graph::Module module;
  try {
    module = text::parse({reinterpret_cast<const char*>(bytes), size});
  } catch (const text::LocatedError&) {
    return 0;
  }
  const std::string printed = text::print(module);
  if (printed.find("{...}") != std::string::npos) return 0;  // Elements were left out.
  const auto difference = graph::first_difference(module, text::parse(printed, "<printed>"));
  ensure(!difference, "the printed text differs: {}\n{}", difference.value_or(""), printed);
  return 0;
}
