// The disk cache: compiled programs, and the winners of tunings.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "runtime/program.h"
#include "schedule/scheduler.h"

namespace lissom::driver {

// Processes share it without locks, since a file appears whole and a mapped one outlives its name.
// It only ever saves time: what is damaged is not found, and what cannot be written is not kept.
class Cache {
 public:
  Cache(std::filesystem::path folder, int64_t most_bytes);
  // $XDG_CACHE_HOME/lissom, of $LISSOM_CACHE_MB. Throws an Error if that is no number.
  static Cache of_user();

  bool is_off() const { return most_bytes_ == 0; }

  std::optional<runtime::Program> find_program(const std::string& key) const;
  void keep_program(const std::string& key, const runtime::Program& program) const;

  schedule::Choices find_choices(const std::string& key) const;
  void keep_choices(const std::string& key, const schedule::Choices& choices) const;

  // Waits until no other caller, in any process, holds the result for that name.
  [[nodiscard]] std::shared_ptr<void> lock(const std::string& name) const;

 private:
  bool is_trusted() const;
  bool make_folder() const;
  void trim() const;

  std::filesystem::path folder_;
  int64_t most_bytes_;
};

}  // namespace lissom::driver
