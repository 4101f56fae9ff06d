"""The kernels in examples/kernels and in docs/kernels.md."""

import re
from pathlib import Path

import numpy as np
import pytest

import lissom
import opencl
from conftest import HAS_GPU, needs_gpu
from lissom import ir
from test_cli import succeeds

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "kernels"
MANUAL = re.findall(r"```lir\n(.*?)```", (ROOT / "docs" / "kernels.md").read_text(), re.DOTALL)

needs_hopper = pytest.mark.skipif(
    not HAS_GPU or lissom.devices()[1].target != "sm_90", reason="this machine has no Hopper GPU"
)
rng = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def scheduled(name, target):
    return str(ir.lower(ir.load(EXAMPLES / f"{name}.lir"), target=target))


@pytest.mark.parametrize(
    "device",
    [
        "cpu",
        pytest.param("cuda", marks=needs_gpu),
        pytest.param(opencl.DEVICE, marks=opencl.needs_opencl),
    ],
)
def test_the_custom_operator_is_a_matmuls_epilogue(device):
    path = EXAMPLES / "custom_operator.lir"
    assert str(ir.lower(ir.load(path), "fuse")).count("\nkernel ") == 1
    model = lissom.compile(path, device=device)
    weights, a = normal(24, 40) / 5, 1 + abs(normal(40))
    for n in (0, 1, 37):
        x = normal(n, 24)
        product = x.astype(np.float64) @ weights
        y = model.run({"x": x, "weights": weights, "frequencies": a})["y"]
        np.testing.assert_allclose(y, np.tanh(product + np.sin(a * product) ** 2 / a), atol=1e-5)


def test_the_vectorised_kernel_and_the_plain_one():
    model = lissom.compile(EXAMPLES / "vectorised_cpu.lir")
    for n in (0, 1, 16, 17, 4096 + 16, 4099):
        x = normal(n)
        np.testing.assert_allclose(model.run({"x": x})["y"], x / np.sqrt(n), rtol=1e-6)
    assert scheduled("vectorised_cpu", "x86-64-v3").count("\nkernel ") == 2


def test_the_vectorised_kernel_is_taken_at_multiples_of_16():
    text = (EXAMPLES / "vectorised_cpu.lir").read_text()
    model = lissom.compile(ir.parse(text.replace("splat<16>(factor[])", "f32x16(0)")))
    taken = [n for n in range(1, 50) if not model.run({"x": np.ones(n, np.float32)})["y"].any()]
    assert taken == [16, 32, 48]


@pytest.mark.parametrize(
    ("name", "target", "instructions"),
    [
        ("hopper_gemm", "sm_90", ["tma_load", "warpgroup_mma"]),
        ("hopper_multicast", "sm_90", ["tma_load", "tma_store", "warpgroup_mma"]),
        ("blackwell_gemm", "sm_100", ["tma_load", "tcgen05_mma", "tcgen05_load"]),
    ],
)
def test_the_gemms_assemble(name, target, instructions, tmp_path):
    text = scheduled(name, target)
    assert all(f"@{instruction}<" in text for instruction in instructions)
    assert str(ir.parse(text)) == text
    succeeds("compile", EXAMPLES / f"{name}.lir", "--target", target, "-o", tmp_path / "m.lsm")
    assert f"{target}a".encode() in (tmp_path / "m.lsm").read_bytes()


@needs_hopper
@pytest.mark.parametrize("name", ["hopper_gemm", "hopper_multicast"])
def test_the_hopper_gemms_run(name, tmp_path):
    lissom.compile(EXAMPLES / f"{name}.lir", device="cuda").save(tmp_path / "m.lsm")
    model = lissom.load(tmp_path / "m.lsm")
    odd = [(5, 7, 8), (131, 259, 72)] if name == "hopper_gemm" else []
    for m, n, k in [(0, 8, 8), (1, 8, 0), (1, 8, 8), (129, 264, 328), (2200, 2312, 136), *odd]:
        a, b = normal(m, k, dtype=np.float16), normal(n, k, dtype=np.float16)
        expected = a.astype(np.float32) @ b.astype(np.float32).T
        np.testing.assert_allclose(model.run({"a": a, "b": b})["c"], expected, 2e-3, 2e-3)
    with pytest.raises(lissom.Error, match=r"TMA needs the rows of a .* and they are 24 bytes"):
        model.run({"a": normal(4, 12, dtype=np.float16), "b": normal(8, 12, dtype=np.float16)})


@needs_hopper
@pytest.mark.parametrize("name", ["hopper_gemm", "hopper_multicast"])
def test_the_hopper_gemms_compile_from_every_stage(name):
    module = ir.load(EXAMPLES / f"{name}.lir")
    feed = {"a": normal(129, 328, dtype=np.float16), "b": normal(264, 328, dtype=np.float16)}
    expected = lissom.compile(module, device="cuda").run(feed)
    for stage in ("import", "simplify", "fuse", "schedule"):
        text = ir.print(ir.lower(module, stage, device="cuda"))
        np.testing.assert_equal(lissom.compile(ir.parse(text), device="cuda").run(feed), expected)


@needs_hopper
@pytest.mark.parametrize("name", ["hopper_gemm", "hopper_multicast"])
def test_tensor_maps_follow_the_callers_arrays_through_a_cuda_graph(name):
    torch = pytest.importorskip("torch", reason="PyTorch makes the arrays on the GPU")
    model = lissom.compile(EXAMPLES / f"{name}.lir", device="cuda")
    pairs = [torch.randn(2, 136, 72, device="cuda", dtype=torch.float16) for _ in range(5)]
    results = [torch.from_dlpack(model.run({"a": a, "b": b})["c"]) for a, b in pairs]
    for (a, b), c in zip(pairs, results, strict=True):
        torch.testing.assert_close(c.float(), a.float() @ b.float().T, rtol=2e-3, atol=2e-3)


# By the name of an example's kernel: inputs, and what they must give.
MEANINGS = {
    "norms": ({"x": normal(5, 8)}, lambda x: np.linalg.norm(np.exp(x), axis=1)),
    "put": ({"x": normal(3, 4), "row": normal(4)}, lambda x, row: np.vstack([-x[:-1], row])),
    "twice": ({"x": normal(19)}, lambda x: 2 * x),
    "best_score": (
        {"a": normal(67, 64, dtype=np.float16), "b": normal(32, 64, dtype=np.float16)},
        lambda a, b: abs(a.astype(np.float64) @ b.T).max(axis=1),
    ),
    "count_bits": (
        {"x": rng.integers(2**32, size=131, dtype=np.uint32)},
        lambda x: [int(each).bit_count() for each in x],
    ),
    "reversed": ({"x": normal(19)}, lambda x: x[::-1]),
}


def name_of(text):
    return re.search(r"^kernel (\w+)", text, re.MULTILINE)[1]


def test_the_manual_has_these_examples():
    assert [name_of(text) for text in MANUAL] == list(MEANINGS)


@pytest.mark.parametrize("text", MANUAL, ids=name_of)
def test_an_example_of_the_manual(text, tmp_path):
    module = ir.parse(text)
    ir.assert_structural_equal(ir.parse(str(module)), module)
    is_for_gpu = "  thread " in text
    if is_for_gpu and not HAS_GPU:
        ir.save(module, tmp_path / "m.lir")
        succeeds("compile", tmp_path / "m.lir", "--target", "sm_90", "-o", tmp_path / "m.lsm")
        pytest.skip("it compiles, but this machine has no NVIDIA GPU to run it")
    inputs, meaning = MEANINGS[name_of(text)]
    y = lissom.compile(module, device="cuda" if is_for_gpu else "cpu").run(inputs)["y"]
    np.testing.assert_allclose(y, meaning(**inputs), rtol=1e-5)
