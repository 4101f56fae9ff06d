#include "runtime/seal.h"

#include "base/str.h"
#include "runtime/file_layout.h"

namespace lissom::runtime {

std::string digest(std::string_view bytes) { return str("{:016x}", checksum(bytes)); }

std::string seal(std::string_view bytes) { return digest(bytes).append(bytes); }

std::optional<SharedBytes> unseal(const std::optional<SharedBytes>& file) {
  const size_t start = digest("").size();
  if (!file || file->size < start) return std::nullopt;
  SharedBytes bytes = file->part(start, file->size - start);
  if (!file->text().starts_with(digest(bytes.text()))) return std::nullopt;
  return bytes;
}

}  // namespace lissom::runtime
