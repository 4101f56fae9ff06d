// Files that people have hold these numbers and names. If a test here fails, mend the code.
#include <gtest/gtest.h>

#include <algorithm>
#include <iterator>
#include <sstream>

#include "runtime/cpu/image.h"
#include "runtime/external/external.h"
#include "runtime/program.h"

namespace lissom::runtime {
namespace {

std::vector<std::string> words(const char* text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

template <class Enum>
bool count_from_zero(std::initializer_list<Enum> values) {
  int number = 0;
  return std::ranges::all_of(values, [&](Enum one) { return static_cast<int>(one) == number++; });
}

TEST(StoredNumbers, OfEnumerations) {
  EXPECT_TRUE(count_from_zero({DeviceKind::Cpu, DeviceKind::Cuda, DeviceKind::OpenCl}));
  EXPECT_TRUE(count_from_zero({Space::Input, Space::Output, Space::Constant, Space::Buffer}));
  using A = AtomKind;
  EXPECT_TRUE(count_from_zero(
      {A::Symbol, A::Index, A::FloorDiv, A::Mod, A::Min, A::Max, A::Broadcast, A::Less, A::Equal}));
  using I = Instruction::Kind;
  EXPECT_TRUE(count_from_zero({I::Run, I::Bind, I::Read, I::Narrow, I::External, I::Constant,
                               I::Move, I::Append, I::Release, I::Jump}));
}

TEST(StoredNumbers, OfElementTypes) {
  uint8_t number = 0;
  for (const std::string& name :
       words("bool i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32 f64 f8e4m3fn f8e4m3fnuz f8e5m2 "
             "f8e5m2fnuz f8e8m0 f6e2m3 f6e3m2 f4e2m1 i4 u4 i2 u2 string")) {
    EXPECT_EQ(to_string(static_cast<DType>(number++)), name);
  }
}

TEST(StoredNumbers, OfTheFunctionsThatKernelsCall) {
  uint16_t number = 0;
  for (const std::string& name :
       words("memcpy memmove memset __extendhfsf2 __truncsfhf2 floorf ceilf nearbyintf truncf logf "
             "sinf cosf powf fmodf floor ceil nearbyint trunc log sin cos exp exp2 tanh erf pow "
             "fmod log1pf log1p expm1f expm1 tanf tan asinf asin acosf acos atanf atan sinhf sinh "
             "coshf cosh asinhf asinh acoshf acosh atanhf atanh")) {
    EXPECT_EQ(cpu::find_import(name), number++) << name;
  }
}

TEST(StoredNames, OfTheFunctionsThatScriptsCall) {
  for (const std::string& name :
       words("any_present assert concat_strings count_ngrams determinant erase_item first_present "
             "full_match insert_item item join_items length make_sequence next_draw "
             "non_max_suppression normalize_strings nothing parse_floats parse_integers print rank "
             "spell_numbers split_into_items split_strings strings unique with_rank")) {
    EXPECT_TRUE(external::is_built_in(name)) << name;
  }
}

}  // namespace
}  // namespace lissom::runtime
