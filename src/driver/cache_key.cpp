#include "driver/cache_key.h"

#include <link.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/extension.h"
#include "base/parallel.h"
#include "emit/cuda/nvrtc.h"
#include "onnx/digest.h"
#include "onnx/read.h"
#include "runtime/file_layout.h"
#include "runtime/seal.h"

namespace lissom::driver {
namespace {

using runtime::digest;

std::string digest_in_parallel(std::string_view bytes) {
  constexpr size_t kPart = 16 << 20;
  std::vector<uint64_t> sums((bytes.size() + kPart - 1) / kPart);
  parallel_for(sums.size(),
               [&](size_t i) { sums[i] = runtime::checksum(bytes.substr(i * kPart, kPart)); });
  return digest(join(sums));
}

std::string_view build_id_in(std::string_view notes) {
  const auto in_words = [](size_t bytes) { return (bytes + 3) / 4 * 4; };
  for (Elf64_Nhdr note; notes.size() >= sizeof note;) {
    std::memcpy(&note, notes.data(), sizeof note);
    const size_t start = std::min(sizeof note + in_words(note.n_namesz), notes.size());
    if (note.n_type == NT_GNU_BUILD_ID) return notes.substr(start, note.n_descsz);
    notes.remove_prefix(std::min(start + in_words(note.n_descsz), notes.size()));
  }
  return {};
}

// The linker's hash of the library or program that this code is in. LLVM is in it too.
std::string_view build_id() {
  std::string_view id;
  const auto visit = [](dl_phdr_info* object, size_t /*size*/, void* result) {
    const std::span<const Elf64_Phdr> segments(object->dlpi_phdr, object->dlpi_phnum);
    const auto holds_us = [&](const Elf64_Phdr& segment) {
      const uintptr_t offset = reinterpret_cast<uintptr_t>(&build_id) - object->dlpi_addr;
      return segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz;
    };
    if (std::ranges::none_of(segments, holds_us)) return 0;
    auto& found = *static_cast<std::string_view*>(result);
    for (const Elf64_Phdr& segment : segments) {
      if (segment.p_type != PT_NOTE || !found.empty()) continue;
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      const auto* start = reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr);
      found = build_id_in({start, segment.p_memsz});
    }
    return 1;
  };
  dl_iterate_phdr(visit, &id);
  return id;
}

// Empty for any other kind of source.
std::string digest_of_onnx(const Source& source) {
  if (const auto* bytes = std::get_if<SharedBytes>(&source))
    return digest_in_parallel(bytes->text());
  if (const auto* read = std::get_if<std::shared_ptr<const onnx::Model>>(&source))
    return onnx::spell_out(**read, digest_in_parallel);
  const auto* path = std::get_if<std::string>(&source);
  if (path == nullptr || has_extension(*path, ".lir")) return "";
  const SharedBytes bytes = map_file(*path);
  onnx::ExternalData external(*path);
  onnx::read_model(bytes, external);
  std::string digests = digest_in_parallel(bytes.text());
  for (const auto& [location, file] : external.files()) digests += digest_in_parallel(file.text());
  return digests;
}

// Each part is hashed by itself, so that no name can pass for a separator.
std::string digest_of(const Shapes& shapes) {
  std::string text;
  for (const auto& [name, sizes] : shapes) text += str("{}{}", digest(name), sizes);
  return digest(text);
}

std::string spell(const Options& options) {
  // A new option does not compile until it is named here, so that none is forgotten.
  const auto& [device, device_index, target_name, precision, opt_shapes, fix_shapes, equal_names,
               seed, keep_fp32, allows_tf32, min_shapes, max_shapes, offload, workspace_bytes,
               save_regions, operators, entry, cache, cache_dir, tune_seconds, output_names] =
      options;
  const kernel::Target target = target_of(options);
  std::string text =
      str("{} {} {} {} {} {} {} ", target.name, target.cache_bytes,
          target.device == DeviceKind::Cuda ? emit::cuda::nvrtc_version() : 0, precision,
          allows_tf32, equal_names, seed ? std::to_string(*seed) : "none");
  text += digest(join(keep_fp32, "\n")) + digest(join(output_names, "\n")) + digest(entry);
  text += str("{} {} {}", digest_of(fix_shapes), join(offload), workspace_bytes);
  for (const std::vector<Shapes>* sets : {&min_shapes, &opt_shapes, &max_shapes}) {
    for (const Shapes& shapes : *sets) text += digest_of(shapes);
    text += ';';
  }
  return text;
}

}  // namespace

std::optional<std::string> cache_key(const Source& source, const Options& options) {
  if (build_id().empty() || !options.operators.empty()) return std::nullopt;
  // Engines depend on the installed library, and have a cache of their own.
  if (std::ranges::count(options.offload, "tensorrt") > 0 || !options.save_regions.empty()) {
    return std::nullopt;
  }
  try {
    const std::string model = digest_of_onnx(source);
    if (model.empty()) return std::nullopt;
    return digest(model) + digest(std::string(build_id()) + spell(options));
  } catch (const Error&) {
    return std::nullopt;  // The compile meets it again, and says where.
  }
}

std::string cache_key(const std::string& compile, const schedule::Choices& choices) {
  std::string text;
  for (const auto& [task, choice] : choices) text += str("{} {} ", task, choice);
  return choices.empty() ? compile : str("{}-{}", compile, digest(text));
}

}  // namespace lissom::driver
