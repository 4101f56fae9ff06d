// Texts as the printer writes them, which between them use all of the language.
#pragma once

#include <string_view>

namespace lissom::text {

inline constexpr std::string_view kGraphExample = R"lir(lissom 1
metadata "author" = 'a "quoted" \\ name\x0a'

graph "my model"(%x: f32[n, 2, "32*h" in [3, 64]], %"0": i64[n]) {
  %0 = f32[1, 2, 3] {0.1, -0, inf, -inf, nan, 0xffc00001} from 'node "w" (Constant)'
  %1 = conv(%x, %0) groups=1 strides=[2] dilations=[1] before=[0] after=[1] : f32[n, 1, "32*h"//2]
  %2 = transpose(%1) perm=[2, 1, 0] : f32["32*h"//2, 1, n]
  %3 = less(%2, %2) : bool["32*h"//2, 1, n]
  %4 = reduce(%2) reducer=max axes=[0, 2] : f32[1, 1, 1]
  check() that=(n < 512) message="at most 511 rows, got {}" values=[n]
  %5 = sizes() type=i64 shape=[2] elements=[min(n, 7), n%4 - 1] : i64[2]
  %6 = attention(%x, %x, %x) scale=0.1 guarded=true : f32[n, 2, "32*h"]
  %7 = slice(%6) axis=1 start=1 count=2 step=-1 : f32[n, 2, "32*h"]
  %8 = cast(%"0") to=bf16 : bf16[n]
  return y = %3, "last.state" = %8, x = %x
}
)lir";

inline constexpr std::string_view kBlockExample = R"lir(lissom 1

graph main(%x: f32[n, 8], %rows: i64[n]) {
  %0 = alloc() type=f32 shape=[n, 2] : f32[n, 2]
  %1 = view(%0) shape=[n] strides=[2] offset=1 : f32[n]
  call(%x, %rows, %1) kernel="norms" sizes=[n]
  return y = %0
}

kernel norms[m](
  input x: f32[m, 8] align=16,
  input rows: i64[m] align=8,
  output y: f32[m] strides=[2] align=4,
) {
  block i < m {
    index row < m, k < 8
    %0 = x[row, k]
    %1 = lookup(row; rows[i], reduce<sum>(k; mul(%0, %0)))
    y[i] = choose((i < 3); sqrt(%1), f32(-inf))
  }
}
)lir";

inline constexpr std::string_view kLoopExample = R"lir(lissom 1

graph main() {
  return
}

kernel everything[n, shift in [-inf, 9]](
  constant for: f16[n] align=16,
  inout y: f32[n] strides=[2] align=16,
) {
  grid tile < 2*n, layer < 3
  thread t < 32
  cluster 2
  occupancy 4
  reserved_shared 1024
  shared stage: f32[32, 4] align=64
  shared rows: f16[8, 16] swizzle=32 align=256
  local total: f32[] align=4
  total[] = cast<f32>(size<i32>(shift))
  for i < n {
    %halves = for[i; lanes=4, count=min(n, 4), if=(t == 0)]
    %wide = fma(cast<f32>(%halves), splat<4>(total[]), f32x4(0.1))
    bind place < 32 = bitcast<i32>(shuffle<3>(%wide))
    bind flag in [0, 1] = bool(true)
    unrolled j < 2 {
      stage[place, 0; count=j, if=flag] = shuffle<0, 5>(%wide, %wide)
    }
  }
  @barrier()
  if (t < 16) {
    %bits = @ptx<u32>("ld.shared.u32 %0, [%1];", &stage[t, 0])
    @reduce<max, 8, 16>(&y[0], &rows[0, 0])
    y[t] = @shuffle_xor<1>(total[])
  } else {
    y[t] = cast<f32>(u64(18446744073709551615))
  }
}
)lir";

}  // namespace lissom::text
