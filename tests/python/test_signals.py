"""Fourier transforms and what goes with them, against NumPy and ONNX Runtime."""

import numpy as np
import pytest

import lissom
from oracle import Case, compare_with_onnx_runtime, compiled, each, normal


def as_complex(parts):
    return parts.astype(np.float64) @ np.array([1, 1j])[: parts.shape[-1]]


def assert_close(parts, expected):
    assert parts.shape[:-1] == expected.shape
    np.testing.assert_allclose(as_complex(parts), expected, rtol=2e-7, atol=1e-9)


@pytest.mark.parametrize("length", [1, 20, 37, 400, 48000])
def test_constant_lengths(length, device):
    x = normal(3, length, 2)
    y = compiled(Case(f"float[n,{length},2] x", "y = DFT(x)"), device).run({"x": x})["y"]
    assert_close(y, np.fft.fft(as_complex(x)))


def test_any_axis_and_length(device):
    model = compiled(
        Case("float[n,a,b,p] x, int64 k, int64 i", "y = DFT<inverse=1>(x, k, i)"), device
    )

    def run(x, length, axis):
        return model.run({"x": x, "k": np.array(length), "i": np.array(axis)})["y"]

    for shape, length, axis in [
        ((2, 7, 3, 2), 4, 1),
        ((5, 1, 3, 1), 32, -4),
        ((0, 2, 3, 2), 1, 2),
        ((1, 1, 20011, 1), 20011, -2),
    ]:
        x = normal(*shape)
        assert_close(run(x, length, axis), np.fft.ifft(as_complex(x), length, axis % 4))
    with pytest.raises(lissom.Error, match="axis -1 is no axis of a signal"):
        run(x, 4, -1)
    with pytest.raises(lissom.Error, match="cannot have the length 0"):
        run(x, 0, 1)


@pytest.mark.parametrize("length", [6, 9, 24])
def test_one_sided_inverse(length, device):
    x = normal(2, 7, 2)
    case = Case("float[n,7,2] x", f"y = DFT<inverse=1, onesided=1>(x, {{{length}}})")
    assert_close(compiled(case, device).run({"x": x})["y"], np.fft.irfft(as_complex(x), length))


def test_stft_of_a_signal_of_rank_2(device):
    case = Case("float[n,a] x, float[20] h", "y = STFT(x, {5}, h, {20})")
    model = compiled(case, device)
    x, window = normal(2, 203), normal(20)
    frames = np.lib.stride_tricks.sliding_window_view(x.astype(np.float64), 20, axis=1)[:, ::5]
    assert_close(model.run({"x": x, "h": window})["y"], np.fft.rfft(frames * window))
    with pytest.raises(lissom.Error, match="19 samples has no frames of 20"):
        model.run({"x": normal(1, 19), "h": window})


def test_windows_and_mel_filters(device):
    body = "k = Size(x)" + each(
        "HannWindow(k)",
        "HammingWindow<periodic=0>(k)",
        "BlackmanWindow<output_datatype=11>(k)",
        "MelWeightMatrix({23}, k, {16000}, {20.0}, {7600.0})",
    )
    compare_with_onnx_runtime(Case("float[a] x", body, [(1, 17, 1), (1, 400, 1)]), device)
