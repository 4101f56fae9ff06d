#include "text/tokens.h"

#include <algorithm>
#include <array>

#include "base/parse_number.h"
#include "text/spelling.h"

namespace lissom::text {
namespace {

constexpr int kDeepestNesting = 500;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::array<std::string_view, 6> kLongMarks = {"...", "//", "==", "!=", "<=", ">="};
constexpr std::string_view kShortMarks = "()[]{}<>,;:=+-*%&@?";

std::string place_in(std::string_view source, const Token& token) {
  return str("{}:{}:{}", source, token.line, token.column);
}

[[noreturn]] void fail_in(std::string_view source, const Token& token, std::string_view message) {
  throw LocatedError(str("{}: {}", place_in(source, token), message));
}

class Lexer {
 public:
  Lexer(std::string_view text, std::string_view source) : rest_(text), source_(source) {
    if (rest_.starts_with(kByteOrderMark)) rest_.remove_prefix(kByteOrderMark.size());
  }

  std::vector<Token> read_all() && {
    while (!rest_.empty()) read_one();
    tokens_.push_back(here(TokenKind::EndOfText));
    return std::move(tokens_);
  }

 private:
  Token here(TokenKind kind) const { return {kind, "", line_, column_}; }

  std::string_view take(size_t bytes) {
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(taken.size());
    const auto begins_character = [](char c) { return (c & 0xc0) != 0x80; };
    column_ += static_cast<int>(std::ranges::count_if(taken, begins_character));
    return taken;
  }

  void add(TokenKind kind, size_t bytes) {
    tokens_.push_back(here(kind));
    tokens_.back().text = take(bytes);
  }

  void read_one() {
    const char c = rest_[0];
    if (c == ' ' || c == '\t' || c == '\r') {
      take(1);
    } else if (c == '#') {
      take(rest_.find_first_of("\r\n"));
    } else if (c == '\n') {
      read_line_end();
    } else if (c == '"' || c == '\'') {
      read_string();
    } else if (is_digit(c)) {
      add(TokenKind::Number, number_length());
    } else if (is_letter(c)) {
      add(TokenKind::Word, std::ranges::find_if_not(rest_, is_letter_or_digit) - rest_.begin());
    } else {
      read_mark();
    }
  }

  void read_line_end() {
    if (brackets_ == 0 && !tokens_.empty() && tokens_.back().kind != TokenKind::EndOfLine) {
      tokens_.push_back(here(TokenKind::EndOfLine));
    }
    take(1);
    ++line_;
    column_ = 1;
  }

  size_t number_length() const {
    size_t length = 1;
    for (; length < rest_.size(); ++length) {
      const char c = rest_[length];
      const bool is_exponent_sign = (c == '-' || c == '+') && (rest_[length - 1] | 0x20) == 'e';
      if (!is_letter_or_digit(c) && c != '.' && !is_exponent_sign) break;
    }
    return length;
  }

  void read_mark() {
    for (const std::string_view mark : kLongMarks) {
      if (rest_.starts_with(mark)) return add(TokenKind::Mark, mark.size());
    }
    const char c = rest_[0];
    if (kShortMarks.find(c) == std::string_view::npos) {
      const int code = static_cast<unsigned char>(c);
      fail_in(source_, here(TokenKind::Mark),
              code > 0x20 && code < 0x7f ? str("unexpected character '{}'", c)
                                         : str("unexpected byte {:#04x}", code));
    }
    if (c == '(' || c == '[') ++brackets_;
    if ((c == ')' || c == ']') && brackets_ > 0) --brackets_;
    add(TokenKind::Mark, 1);
  }

  void read_string() {
    Token token = here(TokenKind::String);
    const std::string_view mark = take(1);
    while (!rest_.starts_with(mark)) {
      if (rest_.empty() || rest_[0] == '\n') fail_in(source_, token, "the string does not end");
      token.text += rest_[0] == '\\' ? read_escape() : take(1)[0];
    }
    take(1);
    tokens_.push_back(std::move(token));
  }

  char read_escape() {
    const Token start = here(TokenKind::String);
    const std::string_view escape = take(2);
    if (escape == R"(\\)" || escape == R"(\")" || escape == R"(\')") return escape[1];
    const std::string_view digits = take(2);
    const auto code = parse_number<unsigned char>(digits, 16);
    if (escape != R"(\x)" || digits.size() != 2 || !code) {
      fail_in(source_, start, R"(unknown escape: there are \\, \", \' and \xNN)");
    }
    return static_cast<char>(*code);
  }

  std::string_view rest_;
  std::string_view source_;
  std::vector<Token> tokens_;
  int line_ = 1;
  int column_ = 1;
  int brackets_ = 0;
};

std::string describe(const Token& token) {
  switch (token.kind) {
    case TokenKind::EndOfLine: return "the end of the line";
    case TokenKind::EndOfText: return "the end of the text";
    case TokenKind::String: return "a string";
    default: return str("'{}'", token.text);
  }
}

}  // namespace

Tokens::Tokens(std::string_view text, std::string source)
    : source_(std::move(source)), tokens_(Lexer(text, source_).read_all()) {}

const Token& Tokens::peek(size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& Tokens::next() {
  const Token& token = peek();
  ++position_;
  return token;
}

bool Tokens::accept(std::string_view word_or_mark) {
  const bool found = peek().is(word_or_mark);
  if (found) next();
  return found;
}

void Tokens::expect(std::string_view word_or_mark) {
  if (!accept(word_or_mark)) fail_expected(str("'{}'", word_or_mark));
}

const Token& Tokens::expect(TokenKind kind, std::string_view what) {
  if (peek().kind != kind) fail_expected(what);
  return next();
}

const Token& Tokens::expect_name(std::string_view what) {
  return peek().kind == TokenKind::String ? next() : expect(TokenKind::Word, what);
}

bool Tokens::accept_option(std::string_view word) {
  const bool found = peek().is(word) && peek(1).is("=");
  if (found) position_ += 2;
  return found;
}

void Tokens::skip_line_end() {
  if (peek().kind == TokenKind::EndOfLine) next();
}

void Tokens::end_statement() {
  if (peek().is("}") || peek().kind == TokenKind::EndOfText) return;
  expect(TokenKind::EndOfLine, "the end of the line");
}

std::string Tokens::place_of(const Token& token) const { return place_in(source_, token); }

void Tokens::fail_at(const Token& token, std::string_view message) const {
  fail_in(source_, token, message);
}

void Tokens::fail_expected(std::string_view what) const {
  fail_at(peek(), str("expected {}, got {}", what, describe(peek())));
}

void Tokens::Nesting::deepen() {
  if (tokens_.depth_ == kDeepestNesting) {
    tokens_.fail_at(tokens_.peek(), str("nested more than {} deep", kDeepestNesting));
  }
  ++tokens_.depth_;
}

}  // namespace lissom::text
