// trtexec's spellings of the command line, which docs/migrating.md lists.
#pragma once

#include <string>
#include <vector>

namespace lissom::cli {

// The same words in our own spelling. If they begin with no command, they get the one that they
// imply. Warns of flags that have no effect, and throws an Error for those that would mislead.
std::vector<std::string> from_trtexec(const std::vector<std::string>& words);

}  // namespace lissom::cli
