#include "trtexec.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/warn.h"

namespace lissom::cli {
namespace {

using Words = std::vector<std::string>;

enum class Kind : uint8_t {
  Switch,   // Becomes our text, or nothing where that is how Lissom works anyway.
  Value,    // Its value follows our text.
  Inputs,   // NAME:FILE,...
  Pools,    // POOL:SIZE,...
  Ignored,  // Our text says why.
  Refused,  // Our text says what to do.
};

struct Spelling {
  std::string_view flag;
  Kind kind;
  std::string_view ours = {};
  std::string_view command = {};  // That it implies.
};

constexpr std::string_view kAsTyped =
    "a model runs in the types that it has, and lissom quantize writes one in INT8";
constexpr std::string_view kTimed = "--seconds says how long to time";
constexpr std::string_view kAsJson = "--json prints the report";

constexpr auto kSpellings = std::to_array<Spelling>({
    {"--onnx", Kind::Value},
    {"--loadEngine", Kind::Value},
    {"--saveEngine", Kind::Value, "--output=", "compile"},
    {"--minShapes", Kind::Value, "--min-shapes="},
    {"--optShapes", Kind::Value, "--opt-shapes="},
    {"--maxShapes", Kind::Value, "--max-shapes="},
    {"--duration", Kind::Value, "--seconds="},
    {"--infStreams", Kind::Value, "--callers="},
    {"--loadInputs", Kind::Inputs},
    {"--memPoolSize", Kind::Pools},
    {"--fp16", Kind::Switch, "--precision=fp16"},
    {"--bf16", Kind::Switch, "--precision=bf16"},
    {"--dumpOutput", Kind::Switch, "", "run"},
    {"--dumpProfile", Kind::Switch, "", "profile"},
    {"--dumpLayerInfo", Kind::Switch, "", "inspect"},
    {"--explicitBatch", Kind::Switch},
    {"--noDataTransfers", Kind::Switch},
    {"--noTF32", Kind::Switch},
    {"--separateProfileRun", Kind::Switch},
    {"--skipInference", Kind::Switch, "", "inspect"},
    {"--stronglyTyped", Kind::Switch},
    {"--useCudaGraph", Kind::Switch},
    {"--useSpinWait", Kind::Switch},
    {"--avgRuns", Kind::Ignored, kTimed},
    {"--iterations", Kind::Ignored, kTimed},
    {"--warmUp", Kind::Ignored, "bench warms up by itself"},
    {"--builderOptimizationLevel", Kind::Ignored, "--tune SECONDS looks for faster kernels"},
    {"--timingCacheFile", Kind::Ignored, "tunings are kept in the cache, under --cache-dir"},
    {"--profilingVerbosity", Kind::Ignored, "kernels always keep the names of their nodes"},
    {"--verbose", Kind::Ignored, "lissom opt shows each stage"},
    {"--best", Kind::Refused, "give --fp16, and for INT8 a model from lissom quantize"},
    {"--int8", Kind::Refused, kAsTyped},
    {"--calib", Kind::Refused, "lissom quantize --read-table makes an INT8 model from the table"},
    {"--layerPrecisions", Kind::Refused, "--keep-fp32 names the nodes that stay in fp32"},
    {"--plugins", Kind::Refused, "--operators names a file of custom operators"},
    {"--staticPlugins", Kind::Refused, "--operators names a file of custom operators"},
    {"--exportOutput", Kind::Refused, "lissom run -o writes the outputs"},
    {"--exportLayerInfo", Kind::Refused, kAsJson},
    {"--exportProfile", Kind::Refused, kAsJson},
    {"--exportTimes", Kind::Refused, kAsJson},
});

std::string_view flag_of(std::string_view word) { return word.substr(0, word.find('=')); }

// trtexec's devices are numbers.
std::string with_gpu_named(const std::string& word) {
  constexpr std::string_view kDevice = "--device=";
  const bool is_number = word.starts_with(kDevice) && word.size() > kDevice.size() &&
                         word.find_first_not_of("0123456789", kDevice.size()) == std::string::npos;
  return is_number ? str("{}cuda:{}", kDevice, word.substr(kDevice.size())) : word;
}

// Of a list such as 'x:0':a.npy,y:b.npy. As in trtexec, only quotes let a name have colons.
std::vector<std::pair<std::string, std::string>> pairs_in(std::string_view flag,
                                                          std::string_view list) {
  std::vector<std::pair<std::string, std::string>> pairs;
  while (!list.empty()) {
    const std::string_view entry = list.substr(0, list.find(','));
    list.remove_prefix(std::min(entry.size() + 1, list.size()));
    const size_t quote = entry.starts_with('\'') ? 1 : 0;
    const size_t end = entry.find(quote == 1 ? "':" : ":");
    if (end == std::string_view::npos || end < quote) {
      fail("{}: expected NAME:VALUE, got \"{}\"", flag, entry);
    }
    pairs.emplace_back(entry.substr(quote, end - quote), entry.substr(end + quote + 1));
  }
  return pairs;
}

class Translator {
 public:
  explicit Translator(std::span<const std::string> words) : left_(words) {}

  Words translate() && {
    const bool has_command = !left_.empty() && !left_[0].starts_with('-');
    while (!left_.empty() && left_[0] != "--") take_word();
    ours_.insert(ours_.end(), left_.begin(), left_.end());
    if (!has_command && !command_.empty()) ours_.emplace(ours_.begin(), command_);
    if (command_ == "compile" && ours_[0] == "compile") shapes_to_plan();
    return std::move(ours_);
  }

 private:
  const std::string& take() { return std::exchange(left_, left_.subspan(1))[0]; }

  std::string value_of(const std::string& word) {
    const size_t equals = word.find('=');
    const bool follows =
        equals == std::string::npos && !left_.empty() && !left_[0].starts_with('-');
    std::string value = follows                       ? take()
                        : equals == std::string::npos ? ""
                                                      : word.substr(equals + 1);
    if (value.empty()) fail("{} needs a value", flag_of(word));
    return value;
  }

  void take_word() {
    const std::string& word = take();
    const auto* found = std::ranges::find(kSpellings, flag_of(word), &Spelling::flag);
    if (found == kSpellings.end()) return ours_.push_back(with_gpu_named(word));
    imply(found->command);
    switch (found->kind) {
      case Kind::Switch:
        if (word != found->flag) fail("{} takes no value", found->flag);
        if (!found->ours.empty()) ours_.emplace_back(found->ours);
        return;
      case Kind::Value: return ours_.push_back(str("{}{}", found->ours, value_of(word)));
      case Kind::Inputs: return add_inputs(pairs_in(found->flag, value_of(word)));
      case Kind::Pools: return add_pools(pairs_in(found->flag, value_of(word)));
      case Kind::Ignored: return warn(str("{} has no effect; {}", found->flag, found->ours));
      case Kind::Refused: fail("there is no {}; {}", found->flag, found->ours);
    }
  }

  // Saving comes before all else, and timing is what is left.
  void imply(std::string_view command) {
    if (command_.empty()) command_ = "bench";
    if (!command.empty() && command_ != "compile") command_ = command;
  }

  void add_inputs(const std::vector<std::pair<std::string, std::string>>& files) {
    for (const auto& [name, file] : files) ours_.push_back(str("--inputs={}={}", name, file));
  }

  // A bare size is in MiB.
  void add_pools(const std::vector<std::pair<std::string, std::string>>& sizes) {
    for (const auto& [pool, size] : sizes) {
      if (pool != "workspace") fail("--memPoolSize: the only pool is workspace, not \"{}\"", pool);
      const bool is_bare = size.find_first_not_of("0123456789") == std::string::npos;
      ours_.push_back(str("--workspace={}{}", size, is_bare ? "M" : ""));
    }
  }

  // trtexec builds for the shapes that it is to time, unless it is given others to build for.
  void shapes_to_plan() {
    const auto shapes = std::ranges::find(ours_, "--shapes", flag_of);
    if (shapes == ours_.end()) return;
    if (std::ranges::count(ours_, "--opt-shapes", flag_of) == 0) {
      shapes->insert(2, "opt-");
      return;
    }
    warn("--shapes has no effect on compiling; lissom bench times the file");
    const bool has_own_word = *shapes == "--shapes" && shapes + 1 != ours_.end();
    ours_.erase(shapes, shapes + (has_own_word ? 2 : 1));
  }

  std::span<const std::string> left_;
  Words ours_;
  std::string_view command_;  // Empty until one of trtexec's flags is met.
};

}  // namespace

Words from_trtexec(const Words& words) { return Translator(words).translate(); }

}  // namespace lissom::cli
