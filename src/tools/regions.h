// The regions of a model that other libraries run, as plain data for the command line to show.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lissom::tools {

struct Region {
  struct Port {
    std::string name;
    std::string type;
  };
  // Of an input's shape, or of its value if that is a size.
  struct Bounds {
    std::string name;
    std::vector<int64_t> min;
    std::vector<int64_t> opt;
    std::vector<int64_t> max;
  };

  std::string library;
  std::vector<std::string> nodes;  // Of the ONNX model.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::string> sizes;             // Further inputs, whose values are sizes.
  std::vector<std::vector<Bounds>> profiles;  // Each for the inputs that vary.
  int64_t bytes = 0;                          // Of what was built.
};

struct Partition {
  struct LeftOut {
    std::string node;
    std::string origin;
    std::string operation;
    std::string reason;
  };

  std::vector<Region> regions;
  std::vector<LeftOut> left_out;
};

}  // namespace lissom::tools
