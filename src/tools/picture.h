// A fused graph as boxes and arrows, as plain data for the command line to write.
#pragma once

#include <string>
#include <vector>

namespace lissom::graph {
struct Module;
}

namespace lissom::tools {

struct Picture {
  struct Box {
    enum class Kind : uint8_t { Port, Kernel, Host };
    int number;
    Kind kind;
    std::vector<std::string> lines;
  };
  // The whole, a region for a library, or a body of an if or a loop.
  struct Frame {
    std::string title;
    std::vector<Box> boxes;
    std::vector<Frame> frames;
  };
  struct Arrow {
    int from;
    int to;
    std::string type;
  };

  Frame whole;
  std::vector<Arrow> arrows;
};

// Constants are left out.
Picture picture_of(const graph::Module& fused);

}  // namespace lissom::tools
