// Symbolic integers in a C-like language. They are computed in 32 bits.
#pragma once

#include "dim/dim.h"
#include "emit/source/text.h"

namespace lissom::emit::source {

// Makes `name` stand for the symbol until the innermost block closes.
void bind_symbol(Text& text, const Dim& symbol, const std::string& name);
// Whether all its symbols are bound.
bool is_known(const Text& text, const Dim& dim);

// An identifier or a literal with the value.
std::string integer(Text& text, const Dim& dim);
// The same with its terms summed in 64 bits, for a number that is data and so has no bound.
std::string wide_integer(Text& text, const Dim& dim);
// A bool expression for a Dim that is 0 or 1.
std::string condition(Text& text, const Dim& dim);

}  // namespace lissom::emit::source
