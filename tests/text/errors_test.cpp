#include <gmock/gmock.h>

#include "base/error.h"
#include "text/examples.h"
#include "text/text.h"

namespace lissom::text {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

std::string error_of(std::string_view text) {
  try {
    parse(text, "m.lir");
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

// The statement is line 2.
std::string in_graph(std::string_view statement) {
  return error_of(str("graph(%x: f32[n, 3]) {{\n{}\nreturn\n}}", statement));
}

std::string in_kernel(std::string_view statement) {
  return error_of(str("kernel k[n](input x: f32[n], output y: f32[n]) {{\n{}\n}}", statement));
}

std::string repeated(std::string_view piece) {
  return join(std::vector<std::string_view>(10'000, piece), "");
}

TEST(ParseErrors, InTheFile) {
  EXPECT_EQ(error_of(""), "m.lir:1:1: expected a graph, got the end of the text");
  EXPECT_EQ(error_of("\x08\x07onnx"), "m.lir:1:1: unexpected byte 0x08");
  EXPECT_EQ(error_of("lissom 2"),
            "m.lir:1:8: the text has format version 2, and this Lissom reads version 1");
  EXPECT_EQ(error_of("metadata \"é\" = \"b\nc\""), "m.lir:1:16: the string does not end");
  EXPECT_THAT(error_of(R"(metadata "a\q")"), StartsWith("m.lir:1:12: unknown escape"));
  EXPECT_EQ(error_of("graph() { return }\r\n\tgraph() { return }"),
            "m.lir:2:2: there is already a graph named main");
}

TEST(ParseErrors, InAGraph) {
  EXPECT_EQ(in_graph("%y = neg(%z)"), "m.lir:2:10: there is no value named %z");
  EXPECT_EQ(in_graph("%x = neg(%x)"), "m.lir:2:1: there is already a value named %x");
  EXPECT_EQ(in_graph("%y = frob(%x)"), "m.lir:2:6: there is no operation named frob");
  EXPECT_EQ(in_graph("%y = neg(%x %x)"), "m.lir:2:13: expected ',' or ')', got '%'");
  EXPECT_EQ(in_graph("%y = cast(%x) type=f16"), "m.lir:2:15: cast has no attribute named type");
  EXPECT_EQ(in_graph("%y = cast(%x) to=f8"), "m.lir:2:18: expected an element type, got 'f8'");
  EXPECT_EQ(in_graph("%y = iota() count=m"), "m.lir:2:19: there is no symbol named m");
  EXPECT_EQ(in_graph("%y = neg(%x) : f32[3, n]"),
            "m.lir:2:14: the type is f32[n, 3], not f32[3, n]");
  EXPECT_EQ(in_graph("neg(%x)"), "m.lir:2:1: the number of results is 1, not 0");
  EXPECT_THAT(in_graph("%y = transpose(%x) perm=[0, 0]"),
              StartsWith("m.lir:2:6: [0, 0] is no order"));
  EXPECT_THAT(in_graph(R"(call() kernel="missing")"), HasSubstr("missing"));
}

TEST(ParseErrors, InAConstant) {
  EXPECT_EQ(in_graph("%c = u8[1] {256}"), "m.lir:2:13: 256 is not a number of type u8");
  EXPECT_EQ(in_graph("%c = i32[1] {1.5}"), "m.lir:2:14: 1.5 is not a number of type i32");
  EXPECT_EQ(in_graph("%c = f16[1] {1e9}"), "m.lir:2:14: 1e9 is not a number of type f16");
  EXPECT_EQ(in_graph("%c = f32[-1] {}"), "m.lir:2:10: -1 is less than 0");
  EXPECT_EQ(in_graph("%c = f32[1000000000000] {1}"),
            "m.lir:2:6: the constant needs 1000000000000 elements, and has 1");
  EXPECT_THAT(in_graph("%c = f32[99] {...}"), HasSubstr("left out"));
  EXPECT_THAT(in_graph("%c = f32[99] at 0"), HasSubstr("needs 396 bytes"));
}

TEST(ParseErrors, InAKernel) {
  EXPECT_EQ(in_kernel("y[0] = z[0]"), "m.lir:2:8: there is no buffer named z");
  EXPECT_EQ(in_kernel("y[0] = neg(x[0, 0])"), "m.lir:2:12: x has 1 axis, got 2 indices");
  EXPECT_EQ(in_kernel("y[0] = add(x[0])"), "m.lir:2:8: the number of operands must be 2, not 1");
  EXPECT_EQ(in_kernel("for i < n {}\ny[i] = x[0]"), "m.lir:3:3: there is no symbol named i");
  EXPECT_EQ(in_kernel("for n < 2 {}"), "m.lir:2:5: there is already a symbol named n");
  EXPECT_EQ(in_kernel("@teleport()"), "m.lir:2:1: there is no intrinsic named teleport");
  EXPECT_THAT(in_kernel("x[0] = y[0]"), HasSubstr("x is only for reading"));
}

TEST(ParseErrors, NothingHasASecondSpelling) {
  EXPECT_EQ(in_graph("%y = map(%x) function=neg"), "m.lir:2:6: there is no operation named map");
  EXPECT_EQ(in_graph("%y = neg(%x) function=abs"),
            "m.lir:2:14: neg has no attribute named function");
  EXPECT_EQ(in_graph("%y = match_cast(%x) : f32[-1, 3]"),
            "m.lir:2:27: a size cannot be -1; an unknown one is ?");
}

TEST(ParseErrors, NothingIsGivenTwice) {
  EXPECT_EQ(in_graph("%y = cast(%x) to=i8 to=u8"),
            "m.lir:2:21: there is already a value for the attribute named to");
  EXPECT_EQ(in_kernel("y[0; if=0 < n, if=1] = f32(0)"),
            "m.lir:2:16: there is already a value for the option named if");
  EXPECT_EQ(in_kernel("grid i < n\ngrid j < 2"),
            "m.lir:3:1: there is already a setting named grid");
}

TEST(ParseErrors, DeepNestingIsRefused) {
  const auto too_deep = HasSubstr("nested more than");
  EXPECT_THAT(in_graph("%y = iota() count=" + repeated("(")), too_deep);
  EXPECT_THAT(in_graph("%y = iota() count=" + repeated("-")), too_deep);
  EXPECT_THAT(in_graph("%y = iota() count=1" + repeated("//1")), too_deep);
  EXPECT_THAT(in_kernel("y[0] = " + repeated("neg(")), too_deep);
  EXPECT_THAT(in_kernel(repeated("if n {\n")), too_deep);
}

// Anything but an Error escapes error_of() and fails the test.
TEST(ParseErrors, DamagedTextsParseOrGetALocatedError) {
  const auto is_handled = testing::AnyOf("no error", StartsWith("m.lir:"));
  for (const std::string_view text : {kGraphExample, kBlockExample, kLoopExample}) {
    for (size_t at = 0; at < text.size(); ++at) {
      const std::string_view head = text.substr(0, at);
      EXPECT_THAT(error_of(head), is_handled);
      for (const std::string_view stand_in : {"", "0", "-"}) {
        EXPECT_THAT(error_of(str("{}{}{}", head, stand_in, text.substr(at + 1))), is_handled);
      }
    }
  }
}

}  // namespace
}  // namespace lissom::text
