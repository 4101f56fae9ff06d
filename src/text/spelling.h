// How the small things that both levels share are written.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

#include "base/tensor.h"
#include "dim/dim.h"

namespace lissom::text {

// The first line of a text is "lissom <version>".
inline constexpr int kFormatVersion = 1;

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}
inline bool is_letter_or_digit(char c) { return is_letter(c) || is_digit(c); }

std::string quote(std::string_view text);
// Bare if it is an identifier, else quoted.
std::string spell_name(std::string_view name);

std::string spell(const Dim& dim);
std::string spell(std::span<const Dim> dims);  // "n, 3", with no brackets.

// A symbol where it is bound: "n" for a size, "n in [1, 8]" for another range, "i < n" for an
// index.
std::string declare(const Dim& symbol);
std::string declare(std::span<const Dim> symbols);

// The names of the scopes of buffers, in the order of kernel::Scope.
inline constexpr std::array<std::string_view, 7> kScopeNames = {
    "input", "constant", "output", "shared", "local", "fragment", "tensor"};

// The shortest text that reads back as the same bits.
std::string spell_element(const Tensor& tensor, int64_t index);

}  // namespace lissom::text
