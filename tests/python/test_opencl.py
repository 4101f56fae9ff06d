"""The OpenCL device and its textures. Drivers compile slowly, so the models are few and small."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

import lissom
import opencl
import oracle
from lissom import ir
from opencl import DEVICE, needs_opencl
from oracle import Case
from test_cli import COMMAND, call, fails_in_a_line, succeeds

# A stem, a residual, a depthwise convolution and a pool that write into a concat, and a classifier.
NETWORK = Case(
    "float[n, 3, a, b] x, float[8, 3, 3, 3] w0, float[8, 8, 1, 1] w1, float[8, 1, 3, 3] w2,"
    "float[12, 16, 3, 3] w3, float[12, 8] w4",
    """stem = Conv<pads=[1, 1, 1, 1]>(x, w0)  wide = Conv(stem, w1)  sum = Add(wide, stem)
    deep = Conv<group=8, pads=[1, 1, 1, 1]>(sum, w2)
    pooled = MaxPool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(sum)
    both = Concat<axis=1>(deep, pooled)  head = Conv<strides=[2, 2], pads=[1, 1, 1, 1]>(both, w3)
    mean = ReduceMean<keepdims=0>(head, {2, 3})  y = MatMul(mean, w4)""",
    sizes=[(1, 1, 1), (2, 7, 13), (0, 3, 3), (3, 17, 10), (1, 4, 5)],
)
ENCODER = Case(
    "float[n, a, 24] x, float[24] w0, float[24, 40] w1, float[40, 7] w2",
    """normal = LayerNormalization(x, w0)  wide = MatMul(normal, w1)  bent = Tanh(wide)
    scores = MatMul(bent, w2)  y = Softmax<axis=1>(scores)""",
    sizes=[(1, 1, 1), (2, 7, 1), (3, 1031, 1)],
)
GROUPS = Case(
    "float[n, 8, a, b] x, float[16, 4, 2, 3] w0, float[4, 16, 1, 1] w1",
    "wide = Conv<group=2, dilations=[2, 1], pads=[1, 1, 1, 1]>(x, w0)  y = Conv(wide, w1)",
    sizes=oracle.IMAGES,
)
# One part of the concat is computed from the other.
DENSE = Case(
    "float[n, 4, a, b] x, float[8, 4, 1, 1] w0, float[4, 8, 1, 1] w1, float[5, 12, 1, 1] w2",
    "old = Conv(x, w0)  new = Conv(old, w1)  both = Concat<axis=1>(old, new)  y = Conv(both, w2)",
    sizes=oracle.IMAGES,
)


def compile_case(case, target="adreno", **options):
    return lissom.compile(
        oracle.build(case).SerializeToString(), device=DEVICE, target=target, **options
    )


def feed_for(case, sizes):
    return oracle.feed_for(oracle.build(case), sizes)


def assert_right(case, sizes, actual, tolerance=1e-5):
    (expected,) = oracle.reference_session(oracle.build(case)).run(None, feed_for(case, sizes))
    np.testing.assert_allclose(
        actual,
        expected,
        atol=tolerance * np.abs(expected).max(initial=0),
        rtol=0,
        strict=True,
        err_msg=str(sizes),
    )


def check(case, model, tolerance=1e-5):
    for sizes in case.sizes:
        assert_right(case, sizes, model.run(feed_for(case, sizes))["y"], tolerance)


def lowered(case, folder, stage="schedule", target="adreno", **options):
    (folder / "model.onnx").write_bytes(oracle.build(case).SerializeToString())
    return ir.lower(ir.load(folder / "model.onnx"), stage, target=target, **options)


def templates_of(module):
    return set(re.findall(r"^kernel (\w+)_\d+\[", str(module), re.M))


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    path = tmp_path_factory.mktemp("opencl") / "network.lsm"
    lissom.compile(oracle.build(NETWORK).SerializeToString(), target="adreno").save(path)
    return path


@pytest.fixture(autouse=True)
def shared_cache(network, monkeypatch):
    """So that the driver compiles each source once in all these tests."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(network.parent))
    monkeypatch.setenv("LISSOM_CACHE_MB", "64")


def run_command(network, sizes, folder):
    np.savez(folder / "in.npz", **feed_for(NETWORK, sizes))
    succeeds("run", network, "--device", DEVICE, "-i", folder / "in.npz", "-o", folder / "out.npz")
    return np.load(folder / "out.npz")["y"]


@needs_opencl
def test_a_network_runs_in_images(network, tmp_path):
    model = lissom.load(network, device=DEVICE)
    assert (model.device, model.target) == (DEVICE, "adreno")
    check(NETWORK, model)
    timing = opencl.timing(network, feed_for(NETWORK, (2, 7, 13)))
    assert (timing["images"], timing["spilled_textures"]) == (6, 0)
    assert templates_of(lowered(NETWORK, tmp_path)) == {
        "texture_map",
        "texture_matmul",
        "texture_window",
        "rows",
    }


@needs_opencl
def test_textures_past_the_limit_lie_in_buffers(network, monkeypatch):
    feeds = [feed_for(NETWORK, sizes) for sizes in NETWORK.sizes]
    in_images = lissom.load(network, device=DEVICE)
    monkeypatch.setenv("LISSOM_IMAGE_LIMIT", "40")
    limited = lissom.load(network, device=DEVICE)
    for feed in feeds:
        np.testing.assert_allclose(
            limited.run(feed)["y"], in_images.run(feed)["y"], rtol=1e-6, atol=1e-4
        )
    for sizes, counts in [((1, 4, 5), (6, 0)), ((2, 7, 13), (5, 1)), ((1, 99, 2), (1, 5))]:
        timing = opencl.timing(network, feed_for(NETWORK, sizes))
        assert (timing["images"], timing["spilled_textures"]) == counts
    monkeypatch.setenv("LISSOM_IMAGE_LIMIT", "many")
    with pytest.raises(lissom.Error, match="LISSOM_IMAGE_LIMIT must be a count"):
        lissom.load(network, device=DEVICE)


@needs_opencl
def test_images_share_the_arena_where_the_device_allows_it(network, tmp_path, monkeypatch):
    layer = COMMAND.parents[1] / "tests" / "image_views" / "libimage_views.so"
    if "Portable" not in opencl.FOUND[0].name or not layer.exists():
        pytest.skip("this needs PoCL, and the layer that is built with the tests")
    sizes = (3, 17, 10)
    apart = opencl.timing(network, feed_for(NETWORK, sizes))
    monkeypatch.setenv("OPENCL_LAYERS", str(layer))
    assert_right(NETWORK, sizes, run_command(network, sizes, tmp_path))
    shared = opencl.timing(network, feed_for(NETWORK, sizes))
    row = 32 * 16  # The layer's rows have a multiple of 32 texels.
    concat, all_images = 3 * 17 * 2 * row, 3 * (17 * 5 + 9) * row
    assert shared["images"] == 6
    assert apart["arena_bytes"] < concat < shared["arena_bytes"] < all_images


@needs_opencl
def test_binaries_are_cached_and_damage_is_mended(network, tmp_path):
    def entries():
        return {path: path.stat().st_ino for path in (network.parent / "lissom").glob("*.opencl")}

    lissom.load(network, device=DEVICE)
    before = entries()
    lissom.load(network, device=DEVICE)
    assert before and entries() == before
    for path in before:
        path.write_bytes(path.read_bytes()[:-7])
    assert_right(NETWORK, (1, 4, 5), run_command(network, (1, 4, 5), tmp_path))
    assert entries() != before


@needs_opencl
def test_binaries_obey_the_options_of_the_cache(network, tmp_path):
    lissom.load(network, device=DEVICE, cache=False, cache_dir=tmp_path)
    assert not list(tmp_path.rglob("*.opencl"))
    lissom.load(network, device=DEVICE, cache_dir=tmp_path)
    assert list(tmp_path.rglob("*.opencl"))


@needs_opencl
@pytest.mark.parametrize(
    ("target", "precision", "templates"),
    [
        ("opencl", "fp32", {"rows", "simt"}),
        ("adreno", "fp16", {"rows", "texture_map", "texture_matmul"}),
    ],
)
def test_an_encoder(target, precision, templates, tmp_path):
    check(
        ENCODER,
        compile_case(ENCODER, target, precision=precision),
        1e-4 if precision == "fp32" else 5e-2,
    )
    assert templates_of(lowered(ENCODER, tmp_path, target=target, precision=precision)) == templates


@needs_opencl
def test_a_concat_of_values_that_follow_from_each_other():
    check(DENSE, compile_case(DENSE))


@needs_opencl
def test_groups_in_texels_of_halves(tmp_path):
    check(GROUPS, compile_case(GROUPS, precision="fp16"), 4e-3)
    assert re.search(
        r"alloc\(\).* f16\[.*, 8\] in texture", str(lowered(GROUPS, tmp_path, precision="fp16"))
    )


@needs_opencl
@pytest.mark.parametrize("channels", [4, 8, 16])
def test_texels_of_bytes(channels, tmp_path):
    case = Case(
        f"int8[n, a, b, {channels}] x",
        """planes = Transpose<perm=[0, 3, 1, 2]>(x)  pooled = MaxPool<kernel_shape=[2, 2]>(planes)
        y = MaxPool<kernel_shape=[1, 2]>(pooled)""",
        sizes=oracle.IMAGES,
    )
    check(case, compile_case(case), 0)
    assert re.search(rf"output \w+: i8\[.*, {channels}\] in texture", str(lowered(case, tmp_path)))


@needs_opencl
def test_attention_is_two_matmuls_around_a_softmax(tmp_path):
    case = Case(
        "float[n, 2, a, 8] q, float[n, 2, b, 8] k, float[n, 2, b, 4] v, bool[a, b] mask",
        "y = Attention(q, k, v, mask)",
        opset=23,
    )
    check(case, compile_case(case))
    assert "texture_matmul" in templates_of(lowered(case, tmp_path))
    assert "softmax_dot" not in str(lowered(case, tmp_path, "fuse"))


@needs_opencl
def test_a_bad_index_is_reported_once():
    model = compile_case(Case("float[a] x, int64[n] i", "y = Gather(x, i)"), "opencl")
    x = np.float32([1, 2, 3])
    with pytest.raises(lissom.Error, match="out of range"):
        model.run({"x": x, "i": np.array([0, 3])})
    assert model.run({"x": x, "i": np.array([2, -3])})["y"].tolist() == [3, 1]


@needs_opencl
def test_a_profile_times_each_kernel(network):
    report = succeeds("profile", network, "--device", DEVICE, "--shapes", "x:1x3x9x9", "--json")
    assert report["peaks"]["is_measured"] and report["peaks"]["bytes_per_second"] > 0
    assert len(report["launches"]) == 9 and all(each["ms"] > 0 for each in report["launches"])


def test_inspect_lists_scopes_and_images(network):
    listed = opencl.allocations(network, "--shapes", "x:2x3x7x13")
    concat = {"width": 13 * 4, "height": 7, "layers": 2, "texel_bytes": 16}
    filters = {"width": 3, "height": 16 * 3 * 3, "layers": 1, "texel_bytes": 16}
    assert {"is_constant": False, "scope": "texture", "bytes": 11648, "image": concat} in listed
    assert {"is_constant": True, "scope": "texture", "bytes": 6912, "image": filters} in listed
    assert {"is_constant": False, "scope": "buffer", "bytes": 2 * 12 * 4} in listed
    assert "texture  width 4*b, height a, layers n, of 16-byte texels" in succeeds(
        "inspect", network
    )


def test_copies_stand_only_at_the_borders(tmp_path):
    def copies(case):
        return str(lowered(case, tmp_path, "fuse")).count('kernel="to_texture')

    assert (copies(NETWORK), copies(DENSE), copies(ENCODER)) == (0, 0, 1)  # After the norm.
    assert "texture" not in str(lowered(NETWORK, tmp_path, target="opencl"))


@pytest.mark.parametrize("stage", ["fuse", "schedule"])
def test_the_text_keeps_scopes(stage, tmp_path):
    module = lowered(NETWORK, tmp_path, stage)
    ir.save(module, tmp_path / "m.lir")
    assert re.search(r"= f32\[.*\] at \d+ in texture", (tmp_path / "m.lir").read_text())
    ir.assert_structural_equal(ir.load(tmp_path / "m.lir"), module)


PAGE = (Path(__file__).parents[2] / "docs" / "opencl.md").read_text()
(EXAMPLE,) = re.findall(r"```lir\n(.*?)```", PAGE, re.S)


@needs_opencl
def test_the_example_of_the_manual():
    model = lissom.compile(ir.parse(EXAMPLE), device=DEVICE, target="adreno")
    x = oracle.normal(5, 8)
    np.testing.assert_array_equal(model.run({"x": x})["y"], 2 * x.T)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (" scope=texture", "", "expected a texture, got a buffer"),
        ("scope=texture", "scope=image", "expected buffer or texture"),
        (
            "shape=[1, n, 2, 4]",
            "shape=[n, 2, 4]",
            "a texture has the axes layer, row, column and lane",
        ),
        ("shape=[1, n, 2, 4]", "shape=[1, n, 1, 8]", "not 8 lanes of f32"),
        ("return %y", "return %t", "a texture cannot be returned"),
        ("return %y", "%z = neg(%t)\n  return %y", "only a call takes a texture"),
        ("(%x: f32[n, 8])", "(%x: f32[n, 8] in texture)", "an input cannot be a texture"),
        ("output t:", "inout t:", "must be an input, a constant or an output"),
        ("t[0, i, j, 0] =", "t[0, i, j, 1] =", "must fill one texel"),
        ("c//4, c%4]", "0, c + 4]", "aligned part of one texel"),
    ],
)
def test_misused_textures_are_refused(old, new, message):
    assert old in EXAMPLE
    with pytest.raises(lissom.Error, match=message):
        ir.parse(EXAMPLE.replace(old, new))


@pytest.mark.parametrize("target", ["opencl", "sm_90"])
def test_other_targets_have_no_textures(target):
    with pytest.raises(
        lissom.Error, match=f"is a texture, which the target {target} does not have"
    ):
        lissom.compile(ir.parse(EXAMPLE), target=target)


def test_an_absent_device_is_an_error(network, tmp_path, monkeypatch):
    assert "opencl:99 is not available" in fails_in_a_line(
        "bench", network, "--device", "opencl:99"
    )
    assert "expected cpu, cuda" in fails_in_a_line("bench", network, "--device", "opencl:")
    monkeypatch.setenv("OCL_ICD_VENDORS", os.fspath(tmp_path))
    assert "opencl:0 is not available" in fails_in_a_line("bench", network)
    assert "opencl" not in call("devices").stdout
