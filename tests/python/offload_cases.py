"""Small models for the tests of offloading, in the form of oracle.Case."""

import numpy as np

from oracle import Case, each

# The second is the likeliest, and the three lie in order.
SIZES = [(1, 7, 7), (2, 8, 13), (3, 17, 20)]
# TensorRT has no scan, so this parts the regions on its two sides.
SCAN = "axis = Constant<value_int = -1>()  {} = CumSum({}, axis)"


def case(inputs, body, **more):
    return Case(inputs, body, SIZES, **more)


# Each of these is one region.
WHOLE = {
    "operand order": case(
        "float[n, a] x, float[1] w, float[2, 1] wide",
        """y0 = Sub(w, x)  y1 = Div(w, x)  y2 = Sub(x, w)
        row = ReduceMax(x, {0})  column = Transpose(row)  next = Neg(column)
        y3 = Concat<axis = 0>(column, wide, next)""",
    ),
    "result order": case(
        "float[n, 9] x",
        """p, q, r = Split<axis = 1>(x, {2, 3, 4})
        y0 = Relu(r)  y1 = Neg(p)  y2 = Concat<axis = 1>(q, y0, p)""",
    ),
    "shapes": case(
        "float[n, a, 6] x",
        """fixed = Reshape(x, {0, -1, 2})  y0 = Exp(fixed)
        shape = Shape(x)  rows = Gather(shape, {1, 0})  wanted = Concat<axis = 0>(rows, {3, 2})
        y1 = Reshape(x, wanted)  y2 = Slice(x, {-1}, {-100}, {1}, {-2})
        y3 = Slice(x, {1}, {-1}, {1})  y4 = Tile(x, {2, 1, 2})
        length = Gather(shape, {1})  real = Cast<to = 1>(length)  y5 = Mul(x, real)""",
    ),
    "convolutions": case(
        """float[n, 4, a] line, float[n, 4, a, b] x, float[n, 2, 5, a, b] volume, float[6, 2, 3] w1,
        float[6, 4, 3, 2] w2, float[6] wb, float[3, 2, 2, 3, 3] w3, float[4, 1, 3, 3] wd""",
        each(
            "Conv<group = 2, dilations = [2], pads = [1, 2]>(line, w1, wb)",
            "Conv<strides = [2, 1], pads = [1, 0, 2, 1]>(x, w2, wb)",
            "Conv<pads = [0, 1, 1, 0, 1, 1]>(volume, w3)",
            'Conv<group = 4, strides = [2, 2], auto_pad = "SAME_UPPER">(x, wd)',
        ),
    ),
    "transposed convolutions": case(
        """float[n, 4, a] line, float[n, 4, a, b] x, float[n, 2, 3, a, b] volume, float[4, 3, 3] w1,
        float[4, 6, 2, 2] w2, float[6] wb, float[2, 5, 2, 3, 2] w3, float[4, 3, 3, 3] wg""",
        each(
            "ConvTranspose<group = 2, strides = [2, 3, 2]>(volume, w3)",
            "ConvTranspose<strides = [3]>(line, w1)",
            "ConvTranspose<strides = [2, 2]>(x, w2, wb)",
            "ConvTranspose<strides = [2, 2, 1]>(volume, w3)",
            "ConvTranspose<group = 2, strides = [2, 2], pads = [1, 1, 1, 1],"
            " output_padding = [1, 0]>(x, wg)",
        ),
    ),
    "pools and padding": case(
        "float[n, 3, a, b] x",
        each(
            "MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)",
            "MaxPool<kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1>(x)",
            "AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)",
            "AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(x)",
            "GlobalAveragePool(x)",
            "Pad(x, {0, 0, 1, 2, 0, 1, 3, 0})",
            'Pad<mode = "reflect">(x, {0, 0, 1, 2, 0, 0, 3, 0})',
            'Pad<mode = "edge">(x, {0, 0, 1, -2, 0, 0, 3, 1})',
        ),
    ),
    "matmuls and norms": case(
        "float[n, a, 8] x, float[8, 5] w, float[8] wg, float[8] wb, float[n, 4, b] z, float[4] wc",
        """turned = Transpose<perm = [0, 2, 1]>(x)  positive = Abs(wc)"""
        + each(
            "MatMul(x, w)",
            "MatMul(x, turned)",
            "Softmax<axis = 1>(x)",
            "LogSoftmax(x)",
            "LayerNormalization(x, wg, wb)",
            "InstanceNormalization(z, wc, wc)",
            "BatchNormalization(z, wc, wc, wc, positive)",
        ),
    ),
    "attention": case(
        "float[n, 2, a, 8] q, float[n, 2, b, 8] k, float[n, 2, b, 8] v, float[a, b] mask",
        each("Attention(q, k, v, mask)", "Attention<is_causal = 1>(q, q, q)"),
        opset=23,
    ),
    # As PyTorch exports it. With these sizes TensorRT fuses it, and the first row is all masked.
    "guarded attention": case(
        "float[n, 2, a, 32] q, float[n, 2, 32, b] k, float[n, 2, b, 32] v, float[a, b] mask",
        """product = MatMul(q, k)  scaled = Mul(product, {0.125})  scores = Add(scaled, mask)
        shares = Softmax(scores)  lost = IsNaN(shares)  kept = Where(lost, {0.0}, shares)
        y = MatMul(kept, v)""",
        given=lambda n, a, b: {"mask": np.where(np.tri(a, b, -1), 0, -np.inf).astype(np.float32)},
    ),
    "activations": case(
        "float[n, a] x",
        "gate = Sigmoid(x)"
        + each(
            "Mul(x, gate)",
            *(f"{name}(x)" for name in ("Relu", "LeakyRelu", "Elu", "Selu", "Gelu", "Tanh")),
            *(f"{name}(x)" for name in ("HardSigmoid", "HardSwish", "Softplus", "Mish", "Sign")),
            'Gelu<approximate = "tanh">(x)',
        ),
    ),
    "resize": case(
        "float[n, 2, a, b] x",
        each(
            'Resize<mode = "nearest">(x, "", {1.0, 1.0, 2.0, 2.0})',
            'Resize<mode = "nearest">(x, "", {1.0, 1.0, 1.5, 0.5})',
            'Resize<mode = "linear">(x, "", {1.0, 1.0, 2.0, 3.0})',
            'Resize<mode = "cubic", axes = [2, 3]>(x, "", "", {9, 11})',
        ),
    ),
    "indices and bools": case(
        "float[n, 6] x, int64[n, 6] i, float[5, 3] w",
        """above = Greater(i, {0})  small = Less(x, {0.5})  rest = Mod<fmod = 1>(i, {3})"""
        + each(
            "Gather(w, i)",
            "GatherElements<axis = 1>(x, i)",
            "Equal(above, small)",
            "Where(above, rest, i)",
            "Xor(above, small)",
        ),
    ),
}

DIAMOND = case(
    "float[n, a] x",
    f"""top = Sigmoid(x)  left = Exp(top)  {SCAN.format("right", "top")}
    y0 = Sub(left, right)  y1 = Identity(top)  y2 = Identity(y0)""",
)

# Our own kernels copy the region's later results, whose shapes and types are not the first's.
COPIED = case(
    "float[n, a] x",
    """y0 = ReduceMax<keepdims = 0>(x, {1})  y1 = Concat<axis = 1>(x, x)  y2 = Identity(y1)
    y3 = Less(x, {0.5})  y4 = Identity(y3)""",
)

NO_INPUTS = case(
    "float[n, a] x",
    f"""shape = Shape(x)  last = Gather(shape, {{1}})  length = Squeeze(last)
    zero = Constant<value_int = 0>()  one = Constant<value_int = 1>()
    steps = Range(zero, length, one)  y0 = Mul(steps, steps)  {SCAN.format("y1", "x")}""",
)

# The values of `shape` are sizes.
EXPANDED = case(
    "float[1, 1] x, int64[2] shape",
    "wide = Expand(x, shape)  y = Sigmoid(wide)",
    given=lambda n, a, b: {"shape": np.array([a, b])},
)

AFTER_NONZERO = case(
    "float[n, a] x",
    """kept = Relu(x)  places = NonZero(kept)  y = Mul(places, places)""",
)

IN_A_LOOP = case(
    "float[n, 4] x, float[4, 4] w",
    """count = Constant<value_int = 3>()
    y = Loop(count, "", x) <body =
      step (int64 i, bool go, float[n, 4] h) => (bool on, float[n, 4] next) {
        on = Identity(go)  product = MatMul(h, w)  next = Tanh(product) }>""",
)

LINEAR = case(
    "float[n, a, 24] x, float[24, 24] w1, float[24] wb, float[24, 40] w2, float[40, 7] w3",
    """p1 = MatMul(x, w1)  biased = Add(wb, p1)  residual = Add(biased, x)  h1 = Relu(residual)
    p2 = MatMul(h1, w2)  h2 = Gelu<approximate = "tanh">(p2)
    p3 = MatMul(h2, w3)  y0 = Gelu(p3)
    turned = Transpose<perm = [0, 2, 1]>(x)  y1 = MatMul(x, turned)""",
    tolerance=1e-3,
)
