#include "onnx/external_data.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/parse_number.h"

namespace lissom::onnx {
namespace {

namespace fs = std::filesystem;

size_t number(const std::map<std::string, std::string>& entries, const std::string& key,
              size_t otherwise) {
  const auto found = entries.find(key);
  if (found == entries.end()) return otherwise;
  if (const auto value = parse_number<size_t>(found->second)) return *value;
  fail("the {} of its external data is \"{}\", which is not a count", key, found->second);
}

fs::path resolve(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::weakly_canonical(path, error);
  if (error) fail("{}: {}", path.string(), error.message());
  return resolved;
}

bool is_inside(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

SharedBytes ExternalData::read(const std::map<std::string, std::string>& entries,
                               size_t usual_length) {
  const auto location = entries.find("location");
  if (location == entries.end()) fail("its external data has no location");
  const SharedBytes& file = open(location->second);
  const size_t offset = number(entries, "offset", 0);
  const size_t length = number(entries, "length", usual_length);
  if (offset > file.size || length > file.size - offset) {
    fail("\"{}\" is truncated: it has {} bytes, and {} are wanted from offset {}", location->second,
         file.size, length, offset);
  }
  return file.part(offset, length);
}

const SharedBytes& ExternalData::open(const std::string& location) {
  if (const auto found = files_.find(location); found != files_.end()) return found->second;
  if (!model_path_) {
    fail("its data is in the file \"{}\", so the model must be given by its path", location);
  }
  const fs::path model = fs::absolute(*model_path_);
  const fs::path file = resolve(model.parent_path() / location);
  // In a download cache, the model and its data are both links into one folder of blobs.
  if (!is_inside(file, resolve(model.parent_path())) &&
      !is_inside(file, resolve(model).parent_path())) {
    fail("its data is in \"{}\", which is outside the model's folder", location);
  }
  return files_.emplace(location, map_file(file.string())).first->second;
}

}  // namespace lissom::onnx
