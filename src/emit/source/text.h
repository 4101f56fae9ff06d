// The text of a function in a C-like language, in which every value is named once.
#pragma once

#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/str.h"

namespace lissom::emit::source {

class Text {
 public:
  void line(std::string_view text);
  // Writes "<head> {", and the "}" after which the values defined since are forgotten.
  void open(std::string_view head);
  void close();

  // An unused identifier that resembles the hint.
  std::string fresh(std::string_view hint = "v");
  // Names what the expression gives at this point.
  std::string snapshot(std::string_view type, std::string_view expression,
                       std::string_view hint = "v");
  // The same for an expression that always gives the same, which may so have a name already.
  std::string define(std::string_view type, const std::string& expression);

  // Names that stand for `key` until the innermost block closes.
  void remember(std::string key, std::vector<std::string> names);
  const std::vector<std::string>* recall(const std::string& key) const;

  // A call of a function that the language's prelude has to define.
  template <class... Arguments>
  std::string helper(const std::string& name, const Arguments&... arguments) {
    helpers_.insert(name);
    return str("{}({})", name, join(std::vector<std::string>{arguments...}));
  }

  const std::set<std::string, std::less<>>& helpers() const { return helpers_; }
  const std::string& lines() const { return lines_; }

 private:
  using Names = std::unordered_map<std::string, std::vector<std::string>>;

  std::string lines_;
  std::vector<Names> blocks_ = {{}};
  std::set<std::string, std::less<>> helpers_;
  int next_name_ = 0;
};

}  // namespace lissom::emit::source
