#include "text/spelling.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/str.h"
#include "dim/analysis.h"

namespace lissom::text {
namespace {

uint64_t bits_of(const Tensor& tensor, int64_t index) {
  const int width = size_of(tensor.dtype());
  uint64_t bits = 0;
  std::memcpy(&bits, tensor.data() + tensor.offset_of(index) * width, width);
  return bits;
}

// There are many NaNs, and only the usual one is called "nan".
std::string spell_nan(const Tensor& tensor, int64_t index) {
  Tensor usual(tensor.dtype(), {});
  usual.set_float(0, std::numeric_limits<double>::quiet_NaN());
  const uint64_t bits = bits_of(tensor, index);
  return bits == bits_of(usual, 0) ? "nan" : str("{:#x}", bits);
}

bool is_identifier(std::string_view text) {
  return !text.empty() && is_letter(text[0]) && std::ranges::all_of(text, is_letter_or_digit);
}

}  // namespace

std::string quote(std::string_view text) {
  const char mark = text.find('"') == std::string_view::npos ? '"' : '\'';
  std::string quoted(1, mark);
  for (const char c : text) {
    const int code = static_cast<unsigned char>(c);
    if (c == mark || c == '\\') {
      quoted += {'\\', c};
    } else if (code < 0x20 || code == 0x7f) {
      quoted += str("\\x{:02x}", code);
    } else {
      quoted += c;
    }
  }
  return quoted + mark;
}

std::string spell_name(std::string_view name) {
  return is_identifier(name) ? std::string(name) : quote(name);
}

std::string spell(const Dim& dim) {
  const auto is_plain = [](const Dim& symbol) { return is_identifier(symbol.name()); };
  if (dim.is_constant() || std::ranges::all_of(symbols_in(dim), is_plain)) return to_string(dim);
  Bindings quoted;
  for (const Dim& symbol : symbols_in(dim)) {
    if (!is_plain(symbol)) quoted[symbol] = Dim::symbol(quote(symbol.name()), symbol.range());
  }
  return to_string(substitute(dim, quoted));
}

std::string spell(std::span<const Dim> dims) {
  std::vector<std::string> parts;
  for (const Dim& dim : dims) parts.push_back(spell(dim));
  return join(parts);
}

std::string declare(const Dim& symbol) {
  if (!symbol.is_symbol()) return spell(symbol);
  std::string name = spell_name(symbol.name());
  if (symbol.is_index()) return str("{} < {}", name, spell(symbol.extent()));
  const Range range = symbol.atom()->range;
  if (range == kSizeRange) return name;
  return str("{} in [{}, {}]", name, range.min == Range{}.min ? "-inf" : str("{}", range.min),
             range.max == Range{}.max ? "inf" : str("{}", range.max));
}

std::string declare(std::span<const Dim> symbols) {
  std::vector<std::string> parts;
  for (const Dim& symbol : symbols) parts.push_back(declare(symbol));
  return join(parts);
}

std::string spell_element(const Tensor& tensor, int64_t index) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::Bool) return tensor.get_int(index) != 0 ? "true" : "false";
  if (dtype == DType::U64) return str("{}", bits_of(tensor, index));
  if (!is_float(dtype)) return str("{}", tensor.get_int(index));
  const double value = tensor.get_float(index);
  if (std::isnan(value)) return spell_nan(tensor, index);
  return dtype == DType::F64 ? str("{}", value) : str("{}", static_cast<float>(value));
}

}  // namespace lissom::text
