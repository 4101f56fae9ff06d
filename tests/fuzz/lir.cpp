#include "base/error.h"
#include "fuzz/targets.h"
#include "text/text.h"
#include "text/tokens.h"

namespace lissom::fuzz {

void read_lir(std::string_view text) {
  graph::Module module;
  try {
    module = text::parse(text);
  } catch (const text::LocatedError&) {
    return;
  }
  const std::string printed = text::print(module);
  if (printed.find("{...}") != std::string::npos) return;  // Elements were left out.
  const auto difference = graph::first_difference(module, text::parse(printed, "<printed>"));
  ensure(!difference, "the printed text differs: {}\n{}", difference.value_or(""), printed);
}

}  // namespace lissom::fuzz
