#include "text/parse.h"

#include <filesystem>

#include "text/parse_basics.h"
#include "text/spelling.h"
#include "text/text.h"

namespace lissom::text {
namespace {

namespace fs = std::filesystem;

void parse_version(Tokens& tokens) {
  const Token& start = tokens.peek();
  const int version = parse_int(tokens);
  if (version != kFormatVersion) {
    tokens.fail_at(start, str("the text has format version {}, and this Lissom reads version {}",
                              version, kFormatVersion));
  }
  tokens.end_statement();
}

SharedBytes parse_weights(Tokens& tokens, const std::optional<fs::path>& folder) {
  const Token& name = tokens.expect(TokenKind::String, "the name of a file");
  if (!tokens.accept_option("bytes")) tokens.fail_expected("'bytes='");
  const int64_t size = parse_integer(tokens, {.min = 0});
  tokens.end_statement();
  return tokens.blame(name, [&] {
    if (!folder) fail("only a text that is loaded from a file can have weights");
    if (fs::path(name.text).has_parent_path()) fail("the weights must lie beside the text");
    SharedBytes weights = map_file(*folder / name.text);
    if (weights.size != size) fail("{} has {} bytes, not {}", name.text, weights.size, size);
    return weights;
  });
}

void parse_metadata(Tokens& tokens, graph::Module& module) {
  const Token& key = tokens.expect(TokenKind::String, "a string");
  tokens.expect("=");
  const Token& value = tokens.expect(TokenKind::String, "a string");
  if (!module.metadata.emplace(key.text, value.text).second) {
    tokens.fail_at(key, str("there is already metadata named {}", key.text));
  }
}

void add_kernel(Tokens& tokens, graph::Module& module) {
  const Token& name = tokens.peek();
  if (!module.kernels.emplace(name.text, parse_kernel(tokens)).second) {
    tokens.fail_at(name, str("there is already a kernel named {}", name.text));
  }
}

graph::Module parse_module(Tokens tokens, const std::optional<fs::path>& folder) {
  if (tokens.accept("lissom")) parse_version(tokens);
  const SharedBytes weights =
      tokens.accept("weights") ? parse_weights(tokens, folder) : SharedBytes{};
  graph::Module module;
  const Token* graph_start = nullptr;
  while (tokens.peek().kind != TokenKind::EndOfText) {
    const Token& start = tokens.peek();
    if (tokens.accept("metadata")) {
      parse_metadata(tokens, module);
    } else if (tokens.accept("kernel")) {
      add_kernel(tokens, module);
    } else if (tokens.accept("graph")) {
      if (graph_start != nullptr) tokens.fail_at(start, "there is already a graph");
      graph_start = &start;
      module.main = parse_graph(tokens, weights);
    } else {
      tokens.fail_expected("'graph', 'kernel' or 'metadata'");
    }
    tokens.end_statement();
  }
  if (graph_start == nullptr) tokens.fail_expected("a graph");
  tokens.blame(*graph_start, [&] { graph::verify(module); });
  return module;
}

}  // namespace

graph::Module parse(std::string_view text, std::string_view source) {
  return parse_module(Tokens(text, std::string(source)), {});
}

graph::Module load(const std::string& path) {
  return parse_module(Tokens(map_file(path).text(), path), fs::path(path).parent_path());
}

}  // namespace lissom::text
