// The folder in which compiled things are kept from one process to the next.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/file.h"

namespace lissom {

// Processes share it without locks, since a file appears whole and a mapped one outlives its name.
// It only ever saves time, so what cannot be written is not kept. Readers must look for damage.
class CacheFolder {
 public:
  // Files with this ending are small and took long to make, so they are removed last.
  static constexpr const char* kPrecious = ".choices";

  CacheFolder(std::filesystem::path path, int64_t most_bytes);
  // The folder lissom in `root`, or else in $XDG_CACHE_HOME, of $LISSOM_CACHE_MB. Throws an Error
  // if that is no number.
  static CacheFolder of_user(std::filesystem::path root = {});

  int64_t most_bytes() const { return most_bytes_; }

  // The path of a file that is there, and is now the latest to have been used.
  std::optional<std::string> find(const std::string& name) const;
  // Has `write` make the file at a path, and then removes what is over the limit.
  void keep(const std::string& name, const std::function<void(const std::string&)>& write) const;

  std::optional<SharedBytes> read(const std::string& name) const;
  void write(const std::string& name, std::string_view bytes) const;

  // Waits until no other caller, in any process, holds the result for that name.
  [[nodiscard]] std::shared_ptr<void> lock(const std::string& name) const;

 private:
  bool is_trusted() const;
  bool make() const;
  void trim() const;

  std::filesystem::path path_;
  int64_t most_bytes_;
};

}  // namespace lissom
