#include "text/parse.h"

#include <filesystem>
#include <utility>

#include "graph/verify.h"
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

graph::Purity parse_purity(Tokens& tokens) {
  if (tokens.accept("impure")) return graph::Purity::Impure;
  return tokens.accept("force_pure") ? graph::Purity::Forced : graph::Purity::Pure;
}

// Reads each definition where it stands, or where another first needs it.
class ModuleParser final : public Surroundings {
 public:
  ModuleParser(Tokens tokens, const std::optional<fs::path>& folder) : tokens_(std::move(tokens)) {
    if (tokens_.accept("lissom")) parse_version(tokens_);
    if (tokens_.accept("weights")) weights = parse_weights(tokens_, folder);
  }

  graph::Module parse(bool needs_main = true) && {
    const size_t start = tokens_.position();
    find_definitions();
    for (tokens_.seek(start); tokens_.peek().kind != TokenKind::EndOfText;
         tokens_.end_statement()) {
      if (tokens_.accept("metadata")) {
        parse_metadata(tokens_, module_);
      } else {
        definition();
      }
    }
    const Token& main = needs_main ? choose_main() : tokens_.peek();
    module_.functions.insert(graphs_.begin(), graphs_.end());
    try {
      graph::verify(module_);
    } catch (const graph::NodeError& error) {
      const auto place = places.find(error.node);
      const Token& token = place != places.end() ? *place->second : main;
      const std::string_view message = error.what();
      if (message.starts_with(tokens_.place_of(token) + ": ")) throw LocatedError(error.what());
      tokens_.fail_at(token, message);
    } catch (const Error& error) {
      tokens_.fail_at(main, error.what());
    }
    return std::move(module_);
  }

  std::shared_ptr<const graph::Function> graph_named(const std::string& name) override {
    if (name == "main") fail("no graph can invoke main");
    need(graph_starts_, name, "graph");
    return graphs_.at(name);
  }

  const kernel::Kernel& kernel_named(const std::string& name) override {
    need(kernel_starts_, name, "kernel");
    return module_.kernels.at(name);
  }

 private:
  using Starts = std::map<std::string, size_t>;

  // Takes no notice of mistakes, which are better reported in the order of the text.
  void find_definitions() {
    for (int depth = 0; tokens_.peek().kind != TokenKind::EndOfText;) {
      const size_t start = tokens_.position();
      parse_purity(tokens_);
      const Token& token = tokens_.next();
      if (token.is("{")) ++depth;
      if (token.is("}")) --depth;
      if (depth == 0 && token.is("graph")) graph_starts_.emplace(next_name(), start);
      if (depth == 0 && token.is("kernel")) kernel_starts_.emplace(next_name(), start);
    }
  }

  std::string next_name() const { return tokens_.peek().is("(") ? "main" : tokens_.peek().text; }

  void need(const Starts& starts, const std::string& name, std::string_view kind) {
    const auto found = starts.find(name);
    if (found == starts.end()) fail("there is no {} named {}", kind, name);
    if (const auto end = ends_.find(found->second); end != ends_.end() && !end->second) {
      fail("{} invokes itself; there is no recursion, so use a loop", name);
    }
    const Tokens::Nesting nesting(tokens_);
    const size_t back = tokens_.position();
    tokens_.seek(found->second);
    definition();
    tokens_.seek(back);
  }

  void definition() {
    const auto [end, is_new] = ends_.try_emplace(tokens_.position());
    if (!is_new) return tokens_.seek(*end->second);
    if (tokens_.accept("kernel")) {
      add_kernel();
    } else {
      add_graph();
    }
    end->second = tokens_.position();
  }

  void add_kernel() {
    const Token& name = tokens_.peek();
    if (!module_.kernels.emplace(name.text, parse_kernel(tokens_)).second) {
      tokens_.fail_at(name, str("there is already a kernel named {}", name.text));
    }
  }

  void add_graph() {
    const Token& start = tokens_.peek();
    const graph::Purity purity = parse_purity(tokens_);
    if (!tokens_.accept("graph")) {
      tokens_.fail_expected(purity == graph::Purity::Pure ? "'graph', 'kernel' or 'metadata'"
                                                          : "'graph'");
    }
    const std::string name = next_name();
    if (!graph_tokens_.emplace(name, &start).second) {
      tokens_.fail_at(start, str("there is already a graph named {}", name));
    }
    graphs_[name] = std::make_shared<graph::Function>(parse_graph(tokens_, *this, purity));
  }

  // A lone graph may have any name.
  const Token& choose_main() {
    if (graphs_.empty()) tokens_.fail_expected("a graph");
    const auto main = graphs_.size() == 1 ? graphs_.begin() : graphs_.find("main");
    if (main == graphs_.end()) tokens_.fail_expected("a graph named main");
    const Token& start = *graph_tokens_.at(main->first);
    module_.main = std::move(*main->second);
    graphs_.erase(main);
    return start;
  }

  Tokens tokens_;
  Starts graph_starts_;
  Starts kernel_starts_;
  std::map<size_t, std::optional<size_t>> ends_;  // By start; nothing while it is being read.
  std::map<std::string, const Token*> graph_tokens_;
  std::map<std::string, std::shared_ptr<graph::Function>> graphs_;
  graph::Module module_;
};

}  // namespace

graph::Module parse(std::string_view text, std::string_view source) {
  return ModuleParser(Tokens(text, std::string(source)), {}).parse();
}

graph::Module load(const std::string& path) {
  return ModuleParser(Tokens(map_file(path).text(), path), fs::path(path).parent_path()).parse();
}

graph::Module load_library(const std::string& path) {
  graph::Module library =
      ModuleParser(Tokens(map_file(path).text(), path), fs::path(path).parent_path()).parse(false);
  library.functions.erase("main");
  return library;
}

}  // namespace lissom::text
