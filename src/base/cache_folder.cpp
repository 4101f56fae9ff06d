#include "base/cache_folder.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <vector>

#include "base/environment.h"
#include "base/error.h"
#include "base/parse_number.h"

namespace lissom {
namespace {

namespace fs = std::filesystem;

// No file with another ending is counted or removed.
constexpr std::array<const char*, 4> kKinds = {".lsm", ".engine", ".opencl",
                                               CacheFolder::kPrecious};
constexpr const char* kDraft = ".part";  // As write_file() names them.

int64_t most_megabytes() {
  const std::string text = environment("LISSOM_CACHE_MB");
  if (text.empty()) return 4096;
  if (const auto count = parse_number<uint32_t>(text)) return *count;
  fail("LISSOM_CACHE_MB must be a count of megabytes, or 0 for no cache, not \"{}\"", text);
}

struct Entry {
  bool is_precious;
  fs::file_time_type used;
  fs::path path;
  int64_t bytes;

  auto operator<=>(const Entry&) const = default;
};

// Also removes the drafts of processes that died while writing.
std::vector<Entry> entries_in(const fs::path& folder) {
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::minutes(10);
  std::vector<Entry> entries;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    std::error_code gone;
    const fs::path kind = file.path().extension();
    const Entry entry = {kind == CacheFolder::kPrecious, file.last_write_time(gone), file.path(),
                         static_cast<int64_t>(file.file_size(gone))};
    if (gone) continue;
    if (kind == kDraft && entry.used < long_ago) fs::remove(entry.path, gone);
    if (std::ranges::count(kKinds, kind) > 0) entries.push_back(entry);
  }
  return entries;
}

}  // namespace

CacheFolder::CacheFolder(fs::path path, int64_t most_bytes)
    : path_(std::move(path)), most_bytes_(most_bytes) {}

CacheFolder CacheFolder::of_user(fs::path root) {
  root = root.empty() ? fs::path(environment("XDG_CACHE_HOME")) : fs::absolute(root);
  if (!root.is_absolute()) root = fs::path(environment("HOME")) / ".cache";
  return {root / "lissom", root.is_absolute() ? most_megabytes() << 20 : 0};
}

std::optional<std::string> CacheFolder::find(const std::string& name) const {
  fs::path file = path_ / name;
  std::error_code ignored;
  if (!is_trusted() || !fs::exists(file, ignored)) return std::nullopt;
  fs::last_write_time(file, fs::file_time_type::clock::now(), ignored);
  return file;
}

void CacheFolder::keep(const std::string& name,
                       const std::function<void(const std::string&)>& write) const {
  if (!make()) return;
  try {
    write(path_ / name);
    trim();
  } catch (const Error&) {
    return;
  } catch (const fs::filesystem_error&) {
    return;
  }
}

std::optional<SharedBytes> CacheFolder::read(const std::string& name) const {
  const std::optional<std::string> file = find(name);
  try {
    return file ? std::optional(map_file(*file)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void CacheFolder::write(const std::string& name, std::string_view bytes) const {
  if (std::ssize(bytes) > most_bytes_) return;
  keep(name, [&](const std::string& file) { write_file(file, bytes); });
}

std::shared_ptr<void> CacheFolder::lock(const std::string& name) const {
  std::FILE* file = make() ? std::fopen((path_ / (name + ".lock")).c_str(), "ae") : nullptr;
  if (file == nullptr) return nullptr;
  while (flock(fileno(file), LOCK_EX) != 0 && errno == EINTR) continue;
  return {file, std::fclose};
}

// Its files hold machine code, which nobody else may have put there.
bool CacheFolder::is_trusted() const {
  struct stat status{};
  return most_bytes_ > 0 && stat(path_.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

bool CacheFolder::make() const {
  if (most_bytes_ == 0) return false;
  std::error_code ignored;
  fs::create_directories(path_.parent_path(), ignored);
  mkdir(path_.c_str(), S_IRWXU);
  return is_trusted();
}

// Those that were used least recently go first.
void CacheFolder::trim() const {
  std::vector<Entry> entries = entries_in(path_);
  std::ranges::sort(entries);
  int64_t total = 0;
  for (const Entry& entry : entries) total += entry.bytes;
  for (const Entry& entry : entries) {
    if (total <= most_bytes_) return;
    std::error_code ignored;
    fs::remove(entry.path, ignored);
    total -= entry.bytes;
  }
}

}  // namespace lissom
