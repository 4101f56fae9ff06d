"""The floats and integers of 8 bits and fewer, against ml_dtypes."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import lissom
from graphs import model_of, run, type_number

FLOAT8S = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
FLOATS = [*FLOAT8S, "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]
E8M0 = "float8_e8m0fnu"


def every_value(name):
    bits = (ml_dtypes.iinfo if name in INTEGERS else ml_dtypes.finfo)(np.dtype(name)).bits
    return np.arange(2**bits, dtype=np.uint8).view(name)


def same_bits(got, expected):
    assert got.dtype == expected.dtype
    np.testing.assert_array_equal(got.view(f"u{got.itemsize}"), expected.view(f"u{got.itemsize}"))


def cast(name, attributes=""):
    return f"Cast<to={type_number(name)}{attributes}>"


def test_every_code_widens_exactly(device):
    feed = {name: every_value(name) for name in [*FLOATS, *INTEGERS, E8M0]}
    body = " ".join(f"y_{name} = {cast('float32')}({name}_)" for name in feed)
    named = {f"{name}_": codes for name, codes in feed.items()}
    outputs = run(model_of(body, named, opset=28), named, device)
    for got, codes in zip(outputs, feed.values(), strict=True):
        expected = codes.astype(np.float32)
        np.testing.assert_array_equal(got, expected, strict=True)
        same_bits(got[expected == 0], expected[expected == 0])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FLOATS)
def test_floats_round_to_even_and_saturate(name, device):
    values = np.unique(every_value(name).astype(np.float32))
    values = values[np.isfinite(values)]
    ties = (values[1:] + values[:-1]) / 2
    beyond = values[-1] * np.float32([1.01, 1.03125, 1.04, 1.07, 1.08, 1.2, 1e20, np.inf])
    near = [np.nextafter(ties, np.float32(side)) for side in (np.inf, -np.inf)]
    x = np.concatenate([values, ties, *near, beyond, -beyond, np.float32([-0.0, 1e-42, np.nan])])
    body = f"y0 = {cast(name)}(x) y1 = {cast(name, ', saturate=0')}(x)"
    saturated, plain = run(model_of(body, {"x": x}, opset=28), {"x": x}, device)
    same_bits(plain, x.astype(name))
    same_bits(saturated, np.clip(x, values[0], values[-1]).astype(name))


def test_doubles_are_rounded_once(device):
    feed = {"x": np.array([1.0625, 1.0625 + 1e-12, -1e300, 2**-10 + 1e-15])}
    (y,) = run(model_of(f"y = {cast('float8_e4m3fn')}(x)", feed), feed, device)
    assert y.astype(np.float64).tolist() == [1, 1.125, -448, 2**-9]


@pytest.mark.parametrize(
    ("attributes", "exponents"),
    [
        ("", [127, 128, 128, 2, 0, 254, 255]),
        (', round_mode="down"', [127, 127, 127, 1, 0, 254, 255]),
        (', round_mode="nearest", saturate=0', [127, 127, 128, 2, 255, 255, 255]),
    ],
)
def test_powers_of_two_round_as_asked(attributes, exponents, device):
    feed = {"x": np.float32([1, 1.25, 1.5, 1.5 * 2**-126, 0, np.inf, np.nan])}
    (y,) = run(model_of(f"y = {cast(E8M0, attributes)}(x)", feed, opset=28), feed, device)
    assert y.view(np.uint8).tolist() == exponents


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_round_and_wrap(name, device):
    limits = ml_dtypes.iinfo(np.dtype(name))
    feed = {"i": np.arange(-20, 20), "x": np.arange(limits.min, limits.max, 0.25, np.float32)}
    body = f"y0 = {cast(name)}(i) y1 = {cast(name)}(x)"
    whole, rounded = run(model_of(body, feed, opset=28), feed, device)
    same_bits(whole, feed["i"].astype(name))
    same_bits(rounded, np.rint(feed["x"]).astype(np.int32).astype(name))


@pytest.mark.parametrize("name", ["float8_e5m2", "float6_e3m2fn", "float4_e2m1fn", "int4", "uint2"])
@pytest.mark.parametrize("raw", [False, True])
def test_weights_are_unpacked(name, raw, device):
    values = every_value(name)[:100]
    weights = np.random.default_rng(0).choice(values, (3, 7))
    feed = {"i": np.array([2, 0, 1])}
    model = model_of("y = Gather(w, i)", feed, opset=28)
    tensor = onnx.helper.make_tensor("w", type_number(name), weights.shape, weights, raw=raw)
    model.graph.initializer.append(tensor)
    same_bits(run(model, feed, device)[0], weights[feed["i"]])


@pytest.mark.parametrize("name", ["float8_e4m3fn", "int4"])
def test_narrow_tensors_move(name, device):
    x = np.random.default_rng(0).choice(every_value(name), (5, 37))
    feed = {"x": x, "mask": np.arange(37) % 3 == 0}
    weights = {"pads": np.array([1, 0, 0, 2]), "flat": np.array([-1]), "fill": x[0, 0]}
    body = """y0 = Transpose(x)  y1 = Concat<axis=1>(x, x)  y2 = Pad(x, pads, fill)
              y3 = Reshape(x, flat)  y4 = Where(mask, x, fill)
              shape = Shape(x)  y5 = ConstantOfShape(shape)"""
    model = model_of(body, feed, weights, opset=28, symbolic=True)
    value = onnx.numpy_helper.from_array(x[0, :1])
    model.graph.node[-1].attribute.append(onnx.helper.make_attribute("value", value))
    codes = x.view(np.uint8)
    expected = [
        codes.T,
        np.hstack([codes, codes]),
        np.pad(codes, [(1, 0), (0, 2)], constant_values=codes[0, 0]),
        codes.ravel(),
        np.where(feed["mask"], codes, codes[0, 0]),
        np.full_like(codes, codes[0, 0]),
    ]
    for got, wanted in zip(run(model, feed, device), expected, strict=True):
        same_bits(got, wanted.view(name))


def test_constants_are_written_as_their_codes(tmp_path, device):
    path = tmp_path / "model.lir"
    path.write_text("""graph main(%x: f8e5m2[3]) {
      %w = f8e5m2[3] {60, 188, 255}
      %y = concat(%x, %w) axis=0
      return %y
    }""")
    x = every_value("float8_e5m2")[:3]
    (y,) = lissom.compile(path, device=device).run({"x": x}).values()
    assert y.view(np.uint8).tolist() == [0, 1, 2, 60, 188, 255]


def test_bitcasts_keep_the_bits(device):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    body = f"y0 = BitCast<to={type_number('bfloat16')}>(x) y1 = BitCast<to=5>(y0)"
    for got in run(model_of(body, {"x": x}, opset=26), {"x": x}, device):
        same_bits(got, x.view(got.dtype))
    feed = {"x": every_value("uint4")}
    with pytest.raises(lissom.Error, match="the bits of u4 cannot be seen as u8"):
        run(model_of("y = BitCast<to=2>(x)", feed, opset=26), feed, device)
