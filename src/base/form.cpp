#include "base/form.h"

#include "base/str.h"

namespace lissom {

std::string spell_type(Form form, DType dtype, std::string_view sizes) {
  if (form.is_any) return "any";
  return str("{}{}{}{}[{}]", form.is_optional ? "optional " : "", form.is_empty ? "empty " : "",
             form.is_sequence ? "sequence " : "", dtype, form.has_rank ? sizes : "...");
}

}  // namespace lissom
