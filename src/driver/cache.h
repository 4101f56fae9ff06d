// The disk cache: compiled programs, and the winners of tunings.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "base/cache_folder.h"
#include "runtime/program.h"
#include "schedule/scheduler.h"

namespace lissom::driver {

// It only ever saves time: what is damaged is not found, and what cannot be written is not kept.
class Cache {
 public:
  Cache(std::filesystem::path folder, int64_t most_bytes)
      : folder_(std::move(folder), most_bytes) {}
  static Cache of_user(const std::string& root = {}) { return Cache(CacheFolder::of_user(root)); }

  bool is_off() const { return folder_.most_bytes() == 0; }

  std::optional<runtime::Program> find_program(const std::string& key) const;
  void keep_program(const std::string& key, const runtime::Program& program) const;

  schedule::Choices find_choices(const std::string& key) const;
  void keep_choices(const std::string& key, const schedule::Choices& choices) const;

  // Waits until no other caller, in any process, holds the result for that name.
  [[nodiscard]] std::shared_ptr<void> lock(const std::string& name) const {
    return folder_.lock(name);
  }

 private:
  explicit Cache(CacheFolder folder) : folder_(std::move(folder)) {}

  CacheFolder folder_;
};

}  // namespace lissom::driver
