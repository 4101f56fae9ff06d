#include "text/weights_file.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "text/spelling.h"

namespace lissom::text {
namespace {

namespace fs = std::filesystem;

constexpr size_t kWeightAlignment = 64;
constexpr size_t kDigits = 16;  // Of a checksum.

std::string checksum(std::span<const std::string_view> pieces) {
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  for (const std::string_view piece : pieces)
    XXH3_64bits_update(&state, piece.data(), piece.size());
  return str("{:016x}", XXH3_64bits_digest(&state));
}

fs::path weights_path(const std::string& path, std::string_view checksum) {
  return str("{}.{}.weights", path, checksum);
}

// Those that an earlier save to this path made. Empty if there are none.
fs::path earlier_weights(const std::string& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return {};
  const SharedBytes file = map_file(path);
  const size_t end = file.text().find(".weights\" bytes=");
  if (end == std::string_view::npos || end < kDigits) return {};
  const std::string_view digits = file.text().substr(end - kDigits, kDigits);
  if (digits.find_first_not_of("0123456789abcdef") != std::string_view::npos) return {};
  return weights_path(path, digits);
}

}  // namespace

size_t WeightsFile::add(const Tensor& tensor) {
  static constexpr std::array<char, kWeightAlignment> kZeros{};
  append({kZeros.data(), -size_ % kWeightAlignment});
  const size_t offset = size_;
  const Tensor& dense = tensors_.emplace_back(tensor.dense());
  append({reinterpret_cast<const char*>(dense.data()), static_cast<size_t>(dense.bytes())});
  return offset;
}

void WeightsFile::append(std::string_view piece) {
  pieces_.push_back(piece);
  size_ += piece.size();
}

void WeightsFile::save_with(const std::string& path, const std::string& heading,
                            const std::string& contents) const {
  const fs::path earlier = earlier_weights(path);
  fs::path own;
  std::string line;
  if (size_ > 0) {
    own = weights_path(path, checksum(pieces_));
    line = str("weights {} bytes={}\n", quote(own.filename().string()), size_);
    write_file(own, pieces_);
  }
  std::error_code ignored;
  try {
    write_file(path, heading + line + contents);
  } catch (const Error&) {
    if (own != earlier) fs::remove(own, ignored);
    throw;
  }
  if (own != earlier) fs::remove(earlier, ignored);
}

}  // namespace lissom::text
