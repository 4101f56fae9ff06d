// Reads the small things that both levels share: the reverse of spelling.h.
#pragma once

#include <limits>
#include <unordered_map>

#include "base/memory_scope.h"
#include "base/tensor.h"
#include "dim/dim.h"
#include "text/tokens.h"

namespace lissom::text {

// What names of one kind stand for, in nested scopes. None may hide another.
template <class T>
class Names {
 public:
  Names(const Tokens& tokens, std::string_view kind) : tokens_(tokens), kind_(kind) {}

  bool has(const Token& name) const { return meanings_.contains(name.text); }

  const T& get(const Token& name) const {
    if (!has(name)) tokens_.fail_at(name, str("there is no {} named {}", kind_, name.text));
    return meanings_.at(name.text);
  }

  const T& add(const Token& name, T meaning) {
    if (has(name)) tokens_.fail_at(name, str("there is already a {} named {}", kind_, name.text));
    order_.push_back(name.text);
    return meanings_[name.text] = std::move(meaning);
  }

  size_t size() const { return order_.size(); }
  // Forgets all but the first `count`, at the end of a scope.
  void keep(size_t count) {
    for (; order_.size() > count; order_.pop_back()) meanings_.erase(order_.back());
  }

 private:
  const Tokens& tokens_;
  std::string_view kind_;
  std::unordered_map<std::string, T> meanings_;
  std::vector<std::string> order_;
};

std::optional<MemoryScope> find_memory_scope(std::string_view word);
// "in texture", or nothing.
MemoryScope parse_memory_scope(Tokens& tokens);

int64_t parse_integer(Tokens& tokens, Range range = {});
int parse_int(Tokens& tokens, int least = std::numeric_limits<int>::min());

// Reads a word that `find` knows, such as the name of an element type.
template <class T>
T parse_word(Tokens& tokens, std::optional<T> (*find)(std::string_view), std::string_view what) {
  const std::optional<T> found = find(tokens.peek().text);
  if (tokens.peek().kind != TokenKind::Word || !found) tokens.fail_expected(what);
  tokens.next();
  return *found;
}
DType parse_element_type(Tokens& tokens);

// As a tensor of no axes.
Tensor parse_element(Tokens& tokens, DType dtype);

// Reads symbolic integers, and the declarations of their symbols.
class DimParser {
 public:
  explicit DimParser(Tokens& tokens) : tokens_(tokens), symbols_(tokens, "symbol") {}

  Dim dim();
  Shape list_until(std::string_view close);
  Shape list();  // In brackets.

  Dim declare_symbol();  // Of any kind.
  Dim declare_index();
  Shape declare_indices();  // One or more, between commas.

  Names<Dim>& symbols() { return symbols_; }

 private:
  Dim sum();
  Dim term();
  Dim divisor();
  Dim factor();
  Dim call();
  Range range();

  Tokens& tokens_;
  Names<Dim> symbols_;
  std::unordered_map<std::string, int> index_depths_;  // Through the indices in their extents.
};

}  // namespace lissom::text
