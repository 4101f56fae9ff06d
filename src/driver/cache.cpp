#include "driver/cache.h"

#include <sstream>

#include "base/error.h"
#include "runtime/file_layout.h"
#include "runtime/program_file.h"

namespace lissom::driver {
namespace {

constexpr const char* kProgram = ".lsm";
constexpr const char* kChoices = CacheFolder::kPrecious;

// Lines of a task and its choice, after one with their checksum.
std::string spell(const schedule::Choices& choices) {
  std::string lines;
  for (const auto& [task, choice] : choices) lines += str("{} {}\n", task, choice);
  return str("{}\n{}", runtime::checksum(lines), lines);
}

}  // namespace

std::optional<runtime::Program> Cache::find_program(const std::string& key) const {
  const std::optional<std::string> file = folder_.find(key + kProgram);
  try {
    return file ? std::optional(runtime::load_programs(*file).front()) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Cache::keep_program(const std::string& key, const runtime::Program& program) const {
  int64_t bytes = 0;
  for (const SharedBytes& constant : program.constants) bytes += std::ssize(constant.text());
  if (bytes > folder_.most_bytes()) return;
  folder_.keep(key + kProgram,
               [&](const std::string& file) { runtime::save_programs({&program, 1}, file); });
}

schedule::Choices Cache::find_choices(const std::string& key) const {
  const std::string text(folder_.read(key + kChoices).value_or(SharedBytes()).text());
  std::istringstream words(text);
  schedule::Choices choices;
  std::string task;
  words >> task;
  for (int choice = 0; words >> task >> choice;) choices[task] = choice;
  return spell(choices) == text ? choices : schedule::Choices();
}

void Cache::keep_choices(const std::string& key, const schedule::Choices& choices) const {
  folder_.write(key + kChoices, spell(choices));
}

}  // namespace lissom::driver
