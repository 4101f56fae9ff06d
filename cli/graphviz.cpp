#include "graphviz.h"

#include <array>

#include "json.h"

namespace lissom::cli {
namespace {

using tools::Picture;

// Graphviz reads a JSON string alike, but for HTML's entities, and limits its length.
std::string label(const std::vector<std::string>& lines) {
  constexpr size_t kLongest = 72;
  std::string text;
  for (const std::string& line : lines) {
    if (&line != lines.data()) text += '\n';
    for (const char c : line.substr(0, kLongest)) text += c == '&' ? "&amp;" : std::string(1, c);
    if (line.size() > kLongest) text += "...";
  }
  return "label=" + dump(text, -1);
}

void add_frame(const Picture::Frame& frame, const std::string& indent, int& frames,
               std::string& text) {
  constexpr std::array kLooks = {"shape=ellipse", "shape=box", "shape=box, style=dashed"};
  for (const auto& [number, kind, lines] : frame.boxes) {
    text += str("{}n{} [{}, {}];\n", indent, number, label(lines), kLooks[static_cast<int>(kind)]);
  }
  for (const Picture::Frame& inner : frame.frames) {
    text += str("{0}subgraph cluster{1} {{\n{0}  {2};\n", indent, frames++, label({inner.title}));
    add_frame(inner, indent + "  ", frames, text);
    text += indent + "}\n";
  }
}

}  // namespace

std::string as_graphviz(const Picture& picture) {
  std::string text = "digraph model {\n  labeljust=l;\n  edge [fontsize=10];\n";
  int frames = 0;
  add_frame(picture.whole, "  ", frames, text);
  for (const auto& [from, to, type] : picture.arrows) {
    text += str("  n{} -> n{} [{}];\n", from, to, label({type}));
  }
  return text + "}\n";
}

}  // namespace lissom::cli
