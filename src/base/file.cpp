#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <system_error>

#include "base/error.h"

namespace lissom {
namespace {

[[noreturn]] void fail_with_errno(const std::string& path, std::string_view action) {
  fail("{}: cannot {}: {}", path, action, std::generic_category().message(errno));
}

struct Close {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using File = std::unique_ptr<std::FILE, Close>;

void write_pieces(const std::string& to, const std::string& path,
                  std::span<const std::string_view> pieces) {
  File file(std::fopen(to.c_str(), "wbe"));
  if (!file) fail_with_errno(path, "write");
  for (const std::string_view piece : pieces) {
    if (piece.empty()) continue;
    if (std::fwrite(piece.data(), piece.size(), 1, file.get()) != 1) fail_with_errno(path, "write");
  }
  if (std::fclose(file.release()) != 0) fail_with_errno(path, "write");
}

}  // namespace

SharedBytes share(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {{owner, reinterpret_cast<const std::byte*>(owner->data())}, owner->size()};
}

SharedBytes map_file(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) fail_with_errno(path, "open");
  if (S_ISDIR(status.st_mode)) fail("{}: is a folder, not a file", path);
  if (!S_ISREG(status.st_mode)) fail("{}: is not a regular file", path);
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file || fstat(fileno(file.get()), &status) != 0) fail_with_errno(path, "open");
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(file.get()), 0);
  if (start == MAP_FAILED) fail_with_errno(path, "map");
  const auto unmap = [start, size](const std::byte*) { munmap(start, size); };
  return {{static_cast<const std::byte*>(start), unmap}, size};
}

void write_file(const std::string& path, std::span<const std::string_view> pieces) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  // Renaming would replace a device or a pipe, such as /dev/null, rather than write to it.
  if (fs::is_other(path, ignored)) return write_pieces(path, path, pieces);
  const std::string target =
      fs::exists(path, ignored) ? fs::canonical(path).string() : path;  // Through links.
  // A process's number would not do: containers that share a folder have the same ones.
  std::random_device random;
  const std::string draft = str("{}.{:08x}{:08x}.part", target, random(), random());
  try {
    write_pieces(draft, path, pieces);
    if (std::rename(draft.c_str(), target.c_str()) != 0) fail_with_errno(path, "write");
  } catch (...) {
    fs::remove(draft, ignored);
    throw;
  }
}

void write_file(const std::string& path, std::string_view bytes) {
  write_file(path, std::span(&bytes, 1));
}

}  // namespace lissom
