#include "driver/cache.h"

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <sstream>

#include "base/error.h"
#include "runtime/file_layout.h"
#include "runtime/program_file.h"

namespace lissom::driver {
namespace {

namespace fs = std::filesystem;

constexpr const char* kProgram = ".lsm";
constexpr const char* kChoices = ".choices";
constexpr const char* kDraft = ".part";  // As write_file() names them.

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

int64_t most_megabytes() {
  const std::string_view text = environment("LISSOM_CACHE_MB");
  if (text.empty()) return 4096;
  uint32_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end()) {
    fail("LISSOM_CACHE_MB must be a count of megabytes, or 0 for no cache, not \"{}\"", text);
  }
  return count;
}

void note_use(const fs::path& file) {
  std::error_code ignored;
  fs::last_write_time(file, fs::file_time_type::clock::now(), ignored);
}

// Lines of a task and its choice, after one with their checksum.
std::string spell(const schedule::Choices& choices) {
  std::string lines;
  for (const auto& [task, choice] : choices) lines += str("{} {}\n", task, choice);
  return str("{}\n{}", runtime::checksum(lines), lines);
}

// Nothing if the work fails because of a file.
template <class Work>
auto attempt(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const Error&) {
    return decltype(work())();
  } catch (const fs::filesystem_error&) {
    return decltype(work())();
  }
}

struct Entry {
  bool is_choices;  // They are small and took long to find, so they go last.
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
    const Entry entry = {kind == kChoices, file.last_write_time(gone), file.path(),
                         static_cast<int64_t>(file.file_size(gone))};
    if (gone) continue;
    if (kind == kDraft && entry.used < long_ago) fs::remove(entry.path, gone);
    if (kind == kProgram || kind == kChoices) entries.push_back(entry);
  }
  return entries;
}

}  // namespace

Cache::Cache(fs::path folder, int64_t most_bytes)
    : folder_(std::move(folder)), most_bytes_(most_bytes) {}

Cache Cache::of_user() {
  fs::path root = environment("XDG_CACHE_HOME");
  if (!root.is_absolute()) root = fs::path(environment("HOME")) / ".cache";
  return {root / "lissom", root.is_absolute() ? most_megabytes() << 20 : 0};
}

std::optional<runtime::Program> Cache::find_program(const std::string& key) const {
  if (!is_trusted()) return std::nullopt;
  const fs::path file = folder_ / (key + kProgram);
  note_use(file);
  return attempt([&] { return std::optional(runtime::load_programs(file).front()); });
}

void Cache::keep_program(const std::string& key, const runtime::Program& program) const {
  int64_t bytes = 0;
  for (const SharedBytes& constant : program.constants) bytes += std::ssize(constant.text());
  if (bytes > most_bytes_ || !make_folder()) return;
  attempt([&] { runtime::save_programs({&program, 1}, folder_ / (key + kProgram)); });
  attempt([&] { trim(); });
}

schedule::Choices Cache::find_choices(const std::string& key) const {
  if (!is_trusted()) return {};
  const fs::path file = folder_ / (key + kChoices);
  note_use(file);
  const std::string text = attempt([&] { return std::string(map_file(file).text()); });
  std::istringstream words(text);
  schedule::Choices choices;
  std::string task;
  words >> task;
  for (int choice = 0; words >> task >> choice;) choices[task] = choice;
  return spell(choices) == text ? choices : schedule::Choices();
}

void Cache::keep_choices(const std::string& key, const schedule::Choices& choices) const {
  if (make_folder()) attempt([&] { write_file(folder_ / (key + kChoices), spell(choices)); });
}

std::shared_ptr<void> Cache::lock(const std::string& name) const {
  std::FILE* file =
      make_folder() ? std::fopen((folder_ / (name + ".lock")).c_str(), "ae") : nullptr;
  if (file == nullptr) return nullptr;
  while (flock(fileno(file), LOCK_EX) != 0 && errno == EINTR) continue;
  return {file, std::fclose};
}

// Its programs are machine code, which nobody else may have put there.
bool Cache::is_trusted() const {
  struct stat status{};
  return !is_off() && stat(folder_.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

bool Cache::make_folder() const {
  if (is_off()) return false;
  std::error_code ignored;
  fs::create_directories(folder_.parent_path(), ignored);
  mkdir(folder_.c_str(), S_IRWXU);
  return is_trusted();
}

// Those that were used least recently go first.
void Cache::trim() const {
  std::vector<Entry> entries = entries_in(folder_);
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

}  // namespace lissom::driver
