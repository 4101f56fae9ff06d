// Most changes of bytes end in the lexer. These keep a text well-formed, and so reach the type
// rules and the verifier.
#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "fuzz/mutation.h"

namespace {

using Pieces = std::vector<std::string_view>;

constexpr auto kNumbers = std::to_array<std::string_view>({"0",
                                                           "1",
                                                           "2",
                                                           "3",
                                                           "-1",
                                                           "-2",
                                                           "16",
                                                           "64",
                                                           "?",
                                                           "n",
                                                           "n*n",
                                                           "n - 1",
                                                           "n//0",
                                                           "n%2",
                                                           "1, 1",
                                                           "",
                                                           "2147483647",
                                                           "4294967296",
                                                           "281474976710656",
                                                           "4611686018427387904",
                                                           "9223372036854775807",
                                                           "-9223372036854775808"});
constexpr auto kTypes = std::to_array<std::string_view>(
    {"f32", "f16", "f64", "i64", "u64", "i32", "u8", "bool", "string", "f32x4", "sequence f32",
     "optional i64", "empty sequence f32"});

bool is_in_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

template <class IsInside>
Pieces runs_of(std::string_view text, const IsInside& is_inside) {
  Pieces runs;
  for (auto next = std::ranges::find_if(text, is_inside); next != text.end();) {
    const auto end = std::find_if_not(next, text.end(), is_inside);
    runs.emplace_back(next, end);
    next = std::find_if(end, text.end(), is_inside);
  }
  return runs;
}

// Replaces a word or a line.
std::string mutated(const std::string& text, std::minstd_rand& random) {
  const auto pick = [&](const auto& all) { return all[random() % all.size()]; };
  const bool by_line = random() % 4 == 0;
  const Pieces pieces =
      by_line ? runs_of(text, [](char c) { return c != '\n'; }) : runs_of(text, is_in_word);
  if (pieces.empty()) return text;
  const std::string_view old = pick(pieces);
  std::string_view other = pick(pieces);
  if (by_line && random() % 2 == 0) other = "";
  if (!by_line && (old.size() == 1 || old[0] <= '9') && random() % 4 != 0) other = pick(kNumbers);
  if (std::ranges::count(kTypes, old) > 0) other = pick(kTypes);
  return std::string(text).replace(old.data() - text.data(), old.size(), other);
}

}  // namespace

size_t LLVMFuzzerCustomMutator(uint8_t* bytes, size_t size, size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  if (random() % 3 == 0) return LLVMFuzzerMutate(bytes, size, most);
  const std::string text = mutated({reinterpret_cast<const char*>(bytes), size}, random);
  return text.copy(reinterpret_cast<char*>(bytes), most);
}
