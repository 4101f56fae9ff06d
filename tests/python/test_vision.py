"""Windows, resizing and sampling, against ONNX Runtime and the onnx package's reference."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import lissom
from oracle import (
    IMAGES,
    Case,
    build,
    compare_with_onnx_runtime,
    compiled,
    each,
    normal,
    reference_session,
)

IMAGE = "float[n,4,a,b] x"


def floats(*values):
    return np.array(values, np.float32)


def compare(case, feeds, device, oracle=reference_session):
    model = compiled(case, device)
    reference = oracle(build(case))
    for feed in feeds:
        outputs = model.run(feed).values()
        for actual, expected in zip(outputs, reference.run(None, feed), strict=True):
            np.testing.assert_allclose(
                actual, expected, case.tolerance, case.tolerance, strict=True
            )


def grid_samples(mode, image=IMAGE, grid="float[n,b,3,2] g"):
    calls = [
        f'GridSample<mode="{mode}", padding_mode="{padding}", align_corners={aligns}>(x, g)'
        for padding, aligns in [("zeros", 0), ("border", 1), ("reflection", 0), ("reflection", 1)]
    ]
    return Case(f"{image}, {grid}", each(*calls), [(1, 2, 2), (2, 7, 17)])


CASES = {
    "transposed_long_strides": Case(
        "float[n,24,a] x, float[24,10,20] w, float[24,9,19] wodd, float[24,1,3] wdepth",
        each(
            "ConvTranspose<strides=[10], pads=[5,5]>(x, w)",
            "ConvTranspose<strides=[4], pads=[9,2], output_padding=[3]>(x, wodd)",
            "ConvTranspose<strides=[7], dilations=[2], group=3>(x, wdepth)",
            "ConvTranspose<strides=[2], pads=[1,1], output_padding=[1], group=24>(x, wdepth)",
        ),
    ),
    "transposed_symbolic_filters": Case(
        "float[n,b,a] x, float[b,n,a] f",
        each("ConvTranspose<strides=[3], dilations=[2]>(x, f)", "ConvTranspose(x, f)"),
    ),
    "transposed_3d": Case(
        "float[n,2,a,b,2] x, float[2,3,3,2,1] w",
        "y = ConvTranspose<strides=[2,1,3], dilations=[1,2,1], pads=[1,0,0,0,1,0]>(x, w)",
    ),
    "max_pool_indices": Case(
        IMAGE,
        "t = Round(x)"
        "  y0, y1 = MaxPool<kernel_shape=[3,2], pads=[1,1,1,0], strides=[2,3], ceil_mode=1>(t)"
        "  y2, y3 = MaxPool<kernel_shape=[2,3], pads=[1,1,1,1], dilations=[2,2],"
        " storage_order=1>(t)",
        IMAGES,
    ),
    "unpool": Case(
        IMAGE,
        "t, i = MaxPool<kernel_shape=[3,2], strides=[2,2], pads=[1,0,1,0]>(x)  s = Shape(x)"
        "  y = MaxUnpool<kernel_shape=[3,2], strides=[2,2], pads=[1,0,1,0]>(t, i, s)",
        IMAGES,
    ),
    "norms": Case(
        IMAGE,
        each(
            "LpPool<kernel_shape=[3,2], pads=[1,0,1,1], strides=[2,2], ceil_mode=1, p=3>(x)",
            "GlobalLpPool<p=1>(x)",
            "LRN<size=3, alpha=0.5>(x)",
            "LRN<size=5, alpha=0.5, beta=0.3, bias=2.0>(x)",
        ),
        IMAGES,
    ),
    "col2im": Case(
        "float[n,24,12] x",
        each(
            "Col2Im<strides=[2,3], pads=[1,0,0,1]>(x, {7, 11}, {3, 2})",
            "Col2Im<strides=[2,1], dilations=[2,3]>(x, {7, 13}, {2, 4})",
        ),
    ),
    "antialias": Case(
        IMAGE,
        "nc = Shape<end=2>(x)  to = Concat<axis=0>(nc, {3, 9})"
        + each(
            'Resize<mode="linear", antialias=1, exclude_outside=1>(x, , , to)',
            'Resize<mode="cubic", antialias=1>(x, , {1.0, 1.0, 0.3, 1.5})',
            'Resize<mode="cubic", exclude_outside=1>(x, , {1.0, 1.0, 2.5, 0.75})',
        ),
        IMAGES,
    ),
    "aspect_ratio": Case(
        IMAGE,
        each(
            *(
                f'Resize<mode="linear", axes=[2,3], keep_aspect_ratio_policy="{p}">'
                "(x, , , {9, 6})"
                for p in ("not_larger", "not_smaller")
            )
        ),
        IMAGES,
    ),
    "crop": Case(
        IMAGE,
        'y = Resize<mode="linear", coordinate_transformation_mode="tf_crop_and_resize",'
        " extrapolation_value=7.0>(x, {0.0, 0.0, -0.21, 0.9, 1.0, 1.0, 0.77, 0.13},"
        " {1.0, 1.0, 1.5, 0.8})",
        IMAGES,
    ),
    "shrinking_in_opset_10": Case(IMAGE, "y = Resize(x, {1.0, 1.0, 0.6, 1.5})", IMAGES, opset=10),
    "grid_nearest": grid_samples("nearest"),
    "grid_linear": grid_samples("linear"),
    "grid_cubic": grid_samples("cubic"),
    "grid_3d": Case("float[n,2,a,b,3] x, float[n,2,b,a,3] g", "y = GridSample(x, g)"),
    "affine_grid": Case(
        "float[n,2,3] t, float[n,1,a,b] x",
        "s = Shape(x)" + each("AffineGrid(t, s)", "AffineGrid<align_corners=1>(t, s)"),
        IMAGES,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_onnx_runtime(name, device):
    compare_with_onnx_runtime(CASES[name], device)


def test_deformable_convolution(device):
    case = Case(
        "float[n,6,a,b] x, float[4,3,2,3] w, float[n,36,c,d] o, float[4] wb, float[n,18,c,d] m",
        "y = DeformConv<group=2, offset_group=3, pads=[1,0,0,2], strides=[2,1], dilations=[1,2]>"
        "(x, w, o, wb, m)",
    )
    feed = {"x": normal(2, 6, 4, 5), "o": normal(2, 36, 2, 3), "m": normal(2, 18, 2, 3)}
    compare(case, [feed], device, ReferenceEvaluator)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_scales_that_are_inputs_mean_what_constants_do(mode, device):
    op = f'y = Resize<mode="{mode}", nearest_mode="floor">'
    model = compiled(Case("float[n,2,a] x, float[3] s", f"{op}(x, , s)"), device)
    x = normal(1, 2, 15000)
    for scales in [(1.0, 1.5, 0.7), (2.0, 1.0, 1 / 300), (1.0, 1.0, 1 / 5000), (1.0, 1.0, np.pi)]:
        constant = Case("float[n,2,a] x", f"{op}(x, , {{{', '.join(map(str, scales))}}})")
        expected = compiled(constant, device).run({"x": x})["y"]
        actual = model.run({"x": x, "s": floats(*scales)})["y"]
        np.testing.assert_allclose(actual, expected, atol=1e-6, strict=True)
    for bad in (0, -1, np.nan, np.inf):
        with pytest.raises(lissom.Error, match="scale of axis 2 is out of range"):
            model.run({"x": x, "s": floats(1, 1, bad)})


def test_a_scale_computed_from_sizes_gives_that_size(device):
    case = Case(
        "float[1,2,a] x, float[1] s",
        'all = Concat<axis=0>({1.0, 1.0}, s)  y = Resize<mode="linear">(x, , all)',
        tolerance=5e-3,  # ONNX Runtime's coordinates are floats.
    )
    pairs = [(6789, 12345), (10, 7), (4999, 4801), (3, 1)]
    compare(case, [{"x": normal(1, 2, a), "s": floats(b / a)} for a, b in pairs], device)


def test_valid_padding_does_not_round_up(device):
    pool = 'MaxPool<auto_pad="VALID", ceil_mode=1, kernel_shape=[3], strides=[5]>'
    case = Case("float[1,1,a] x", f"y = {pool}(x)")
    compare(case, [{"x": normal(1, 1, 32)}], device, ReferenceEvaluator)


def test_integers_are_rounded_and_saturate(device):
    case = Case("uint8[1,1,a,b] x", 'y = Resize<mode="cubic">(x, , {1.0, 1.0, 2.0, 2.0})')
    x = np.where(normal(1, 1, 5, 4) > 0, 255, 0).astype(np.uint8)
    compare(case, [{"x": x}], device, ReferenceEvaluator)


def random_boxes(count):
    """Of all sizes, and partly outside an image of 20 x 30."""
    rng = np.random.default_rng(count)
    corners = rng.uniform(-6, 28, (count, 2))
    boxes = np.hstack([corners, corners + rng.exponential(9, (count, 2))])
    return boxes.astype(np.float32), rng.integers(0, 2, count)


def test_roi_align(device):
    calls = [
        f'RoiAlign<mode="{mode}", sampling_ratio={ratio},'
        f' coordinate_transformation_mode="{origin}",'
        " output_height=3, output_width=2, spatial_scale=0.5>(x, r, i)"
        for mode, ratio, origin in [
            ("avg", 0, "half_pixel"),
            ("avg", 2, "output_half_pixel"),
            ("max", 0, "output_half_pixel"),
        ]
    ]
    case = Case("float[n,5,a,b] x, float[k,4] r, int64[k] i", each(*calls))
    feeds = [
        dict(zip("xri", (normal(2, 5, 10, 15), *random_boxes(k)), strict=True)) for k in (0, 40)
    ]
    feeds[1]["r"][0] = (4, 4, 4, 9)
    compare(case, feeds, device)


def test_max_roi_pool(device):
    case = Case(
        "float[n,5,a,b] x, float[k,5] r",
        "y = MaxRoiPool<pooled_shape=[3,2], spatial_scale=0.5>(x, r)",
    )
    boxes, images = random_boxes(40)
    table = np.column_stack([images, boxes.round()]).astype(np.float32)
    compare(case, [{"x": normal(2, 5, 10, 15), "r": table}], device)
