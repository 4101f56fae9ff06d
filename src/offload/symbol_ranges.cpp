#include "offload/symbol_ranges.h"

#include <algorithm>

namespace lissom::offload {
namespace {

// Widens the range to the size's values at each mix of the symbols' three.
void widen(const Dim& size, std::span<const Dim> symbols, const SymbolRanges& ranges, Bindings& at,
           Range& range) {
  constexpr size_t kMostMixedSymbols = 6;
  if (symbols.empty()) {
    const int64_t value = evaluate(size, at);
    range = {std::min(range.min, value), std::max(range.max, value)};
    return;
  }
  const size_t together = symbols.size() > kMostMixedSymbols ? symbols.size() : 1;
  for (const Bindings* values : {&ranges.min, &ranges.opt, &ranges.max}) {
    for (const Dim& symbol : symbols.first(together)) at[symbol] = values->at(symbol);
    widen(size, symbols.subspan(together), ranges, at, range);
  }
}

}  // namespace

InputRange range_of(std::string name, const Shape& sizes, const SymbolRanges& symbols) {
  InputRange all{std::move(name)};
  for (const Dim& size : sizes) {
    const int64_t likely = evaluate(size, symbols.opt);
    Range range = {likely, likely};
    Bindings at;
    widen(size, symbols_in(size), symbols, at, range);
    all.min.push_back(range.min);
    all.opt.push_back(likely);
    all.max.push_back(range.max);
  }
  return all;
}

}  // namespace lissom::offload
