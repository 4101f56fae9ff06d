// A text as a stream of tokens, and errors that say where in it they are.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace lissom::text {

enum class TokenKind : uint8_t { Word, Number, String, Mark, EndOfLine, EndOfText };

struct Token {
  TokenKind kind;
  std::string text;  // A string's has no quotes or escapes.
  int line;
  int column;  // In characters, from 1.

  bool is(std::string_view word_or_mark) const {
    return kind != TokenKind::String && text == word_or_mark;
  }
};

// An Error whose message already begins with its place.
class LocatedError : public Error {
 public:
  using Error::Error;
};

// Line ends inside (...) and [...] are left out, and so are empty lines and comments.
class Tokens {
 public:
  Tokens(std::string_view text, std::string source);

  const Token& peek(size_t ahead = 0) const;
  const Token& next();
  bool accept(std::string_view word_or_mark);
  void expect(std::string_view word_or_mark);
  const Token& expect(TokenKind kind, std::string_view what);
  // A word or a string.
  const Token& expect_name(std::string_view what);
  // Takes "<word>=" if it comes next.
  bool accept_option(std::string_view word);

  size_t position() const { return position_; }
  void seek(size_t position) { position_ = position; }

  void skip_line_end();
  // The last statement of a body may end at the closing brace.
  void end_statement();

  // Calls `item` for each of the items between commas, up to and including `close`.
  template <class Item>
  void list_until(std::string_view close, const Item& item) {
    for (skip_line_end(); !accept(close); skip_line_end()) {
      item();
      skip_line_end();
      if (!peek().is(close) && !accept(",")) fail_expected(str("',' or '{}'", close));
    }
  }

  std::string place_of(const Token& token) const;  // "m.lir:3:14"
  [[noreturn]] void fail_at(const Token& token, std::string_view message) const;
  [[noreturn]] void fail_expected(std::string_view what) const;

  // Runs `work`, and places at the token an Error that it throws.
  template <class Work>
  decltype(auto) blame(const Token& token, const Work& work) const {
    try {
      return work();
    } catch (const LocatedError&) {
      throw;
    } catch (const Error& error) {
      fail_at(token, error.what());
    }
  }

  // Counts levels of nesting while it lives, so that no text can exhaust the stack.
  class Nesting {
   public:
    explicit Nesting(Tokens& tokens) : tokens_(tokens), outer_(tokens.depth_) { deepen(); }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { tokens_.depth_ = outer_; }
    void deepen();

   private:
    Tokens& tokens_;
    int outer_;
  };

 private:
  std::string source_;
  std::vector<Token> tokens_;
  size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace lissom::text
