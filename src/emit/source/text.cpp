#include "emit/source/text.h"

#include <cctype>

namespace lissom::emit::source {

void Text::line(std::string_view text) {
  lines_.append(2 * blocks_.size(), ' ').append(text).push_back('\n');
}

void Text::open(std::string_view head) {
  line(str("{} {{", head));
  blocks_.emplace_back();
}

void Text::close() {
  blocks_.pop_back();
  line("}");
}

std::string Text::fresh(std::string_view hint) {
  std::string name;
  for (const unsigned char letter : hint) {
    if (std::isalpha(letter) != 0) name.push_back(static_cast<char>(std::tolower(letter)));
  }
  return str("{}_{}", name.empty() ? "v" : name, next_name_++);
}

std::string Text::snapshot(std::string_view type, std::string_view expression,
                           std::string_view hint) {
  std::string name = fresh(hint);
  line(str("{} {} = {};", type, name, expression));
  return name;
}

std::string Text::define(std::string_view type, const std::string& expression) {
  std::string key = str("{} {}", type, expression);
  if (const auto* known = recall(key)) return known->front();
  std::string name = snapshot(type, expression);
  remember(std::move(key), {name});
  return name;
}

void Text::remember(std::string key, std::vector<std::string> names) {
  blocks_.back().insert_or_assign(std::move(key), std::move(names));
}

const std::vector<std::string>* Text::recall(const std::string& key) const {
  for (size_t depth = blocks_.size(); depth-- > 0;) {
    const auto found = blocks_[depth].find(key);
    if (found != blocks_[depth].end()) return &found->second;
  }
  return nullptr;
}

}  // namespace lissom::emit::source
