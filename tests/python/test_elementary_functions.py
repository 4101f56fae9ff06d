"""Elementary functions in each float type, against NumPy in doubles."""

import numpy as np
import pytest

from graphs import model_of, run

FUNCTIONS = {
    "Log1p": np.log1p,
    "Expm1": np.expm1,
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_small_and_large_arguments_keep_their_digits(dtype, device):
    sizes = np.geomspace(1e-4, 9, 37)
    feed = {"x": np.concatenate([sizes, -sizes, [0, 1, -1, np.inf, np.nan]]).astype(dtype)}
    body = " ".join(f"y{name} = {name}(x)" for name in FUNCTIONS)
    outputs = run(model_of(body, feed, opset=29), feed, device)
    for got, (name, function) in zip(outputs, FUNCTIONS.items(), strict=True):
        expected = function(feed["x"].astype(np.float64)).astype(dtype)
        np.testing.assert_allclose(got, expected, 8 * np.finfo(dtype).eps, err_msg=name)


def test_a_remainder_of_zero_has_the_sign_of_the_divisor(device):
    feed = {"a": np.float32([4, -4, 0, -0.0, -3]), "b": np.float32([-2, 2, -1, 1, np.inf])}
    (y,) = run(model_of("y = Mod(a, b)", feed, opset=28), feed, device)
    assert y.tobytes() == np.mod(feed["a"], feed["b"]).tobytes()
