#include "npy_strings.h"

#include <algorithm>
#include <bit>

#include "base/error.h"

namespace lissom::cli {
namespace {

constexpr uint32_t kEscapedBytes = 0xdc00;

void append_utf8(std::string& text, uint32_t point) {
  if (point > 0x10ffff) fail("a string has the bad code point {}", point);
  if (point < 0x80 || (point & ~0x7fU) == kEscapedBytes + 0x80) {
    text += static_cast<char>(point);
    return;
  }
  int rest = 1 + int{point >= 0x800} + int{point >= 0x10000};
  text += static_cast<char>(0xff80 >> rest | point >> 6 * rest);
  while (rest-- > 0) text += static_cast<char>(0x80 | (point >> 6 * rest & 0x3f));
}

uint32_t take_code_point(std::string_view& text) {
  const auto first = static_cast<uint8_t>(text[0]);
  const size_t length = std::clamp<size_t>(std::countl_one(first), 1, text.size());
  uint32_t point = first & 0x7f >> std::countl_one(first);
  for (const char next : text.substr(1, length - 1)) point = point << 6 | (next & 0x3f);
  // Only what is spelled as it should be comes back the same.
  std::string again;
  if (point <= 0x10ffff) append_utf8(again, point);
  const bool is_valid = again == text.substr(0, length);
  text.remove_prefix(is_valid ? length : 1);
  return is_valid ? point : kEscapedBytes + first;
}

}  // namespace

runtime::Object from_characters(const Tensor& characters) {
  Tensor::Sizes shape = characters.shape();
  const int64_t width = shape.back();
  shape.pop_back();
  std::vector<std::string> texts(Tensor(DType::String, shape, nullptr).count());
  int64_t next = 0;
  for (std::string& text : texts) {
    for (int64_t i = 0; i < width; ++i) {
      const int64_t character = characters.get_int(next++);
      if (characters.dtype() == DType::U8) {
        text += static_cast<char>(character);
      } else {
        append_utf8(text, character);
      }
    }
    text.erase(text.find_last_not_of('\0') + 1);
  }
  return tools::strings_of(std::move(shape), std::move(texts));
}

Tensor to_code_points(const std::vector<std::string>& texts) {
  int64_t width = 1;
  for (const std::string& text : texts) width = std::max(width, std::ssize(text));
  Tensor points(DType::U32, {std::ssize(texts), width});
  for (int64_t row = 0; row < std::ssize(texts); ++row) {
    std::string_view text = texts[row];
    for (int64_t at = row * width; !text.empty(); ++at) points.set_int(at, take_code_point(text));
  }
  return points;
}

}  // namespace lissom::cli
