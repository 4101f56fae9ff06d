// The file beside a saved text that holds its large constants. It is named for its contents, so no
// text is ever read with the weights of another, wherever a save may stop.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"

namespace lissom::text {

class WeightsFile {
 public:
  // Gives the offset at which the elements will lie.
  size_t add(const Tensor& tensor);

  // Writes the weights, if there are any, and then the text: `heading`, a line that names them, and
  // `contents`. Only then do the weights of the text that was there go.
  void save_with(const std::string& path, const std::string& heading,
                 const std::string& contents) const;

 private:
  void append(std::string_view piece);

  std::vector<Tensor> tensors_;  // Keeps the pieces alive.
  std::vector<std::string_view> pieces_;
  size_t size_ = 0;
};

}  // namespace lissom::text
