// The files beside a model that hold its weights.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/file.h"

namespace lissom::onnx {

class ExternalData {
 public:
  // A model that is only in memory has no path, and so no such files.
  explicit ExternalData(std::optional<std::string> model_path)
      : model_path_(std::move(model_path)) {}

  // The bytes that a tensor's "location", "offset" and "length" name. `usual_length` stands in
  // for a missing length.
  SharedBytes read(const std::map<std::string, std::string>& entries, size_t usual_length);

  // Those that have been read from, by their locations.
  const std::map<std::string, SharedBytes>& files() const { return files_; }

 private:
  const SharedBytes& open(const std::string& location);

  std::optional<std::string> model_path_;
  std::map<std::string, SharedBytes> files_;
};

}  // namespace lissom::onnx
