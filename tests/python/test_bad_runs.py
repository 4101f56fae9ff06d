"""Runs whose data or sizes are bad. Each is refused or harmless, and the model works after it."""

import ctypes
import mmap
import time

import numpy as np
import pytest

import lissom
import opencl
from conftest import needs_gpu
from graphs import model_of
from oracle import reference_session
from test_cli import fails_in_a_line

OPENCL = pytest.param(opencl.DEVICE, marks=opencl.needs_opencl, id="opencl")
ROWS = np.arange(35, dtype=np.float32).reshape(5, 7)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu), OPENCL])
def device(request):
    return request.param


class Served:
    """A model, with inputs that it must take at any time."""

    def __init__(self, body, feed, **options):
        source = model_of(body, feed, symbolic=True)
        for value in source.graph.input:  # Lists of sizes, and indices of several axes.
            if value.name in ("sizes", "points"):
                value.type.tensor_type.shape.dim[-1].dim_value = feed[value.name].shape[-1]
        self.model = lissom.compile(source.SerializeToString(), **options)
        self.feed = feed
        self.expected = reference_session(source).run(None, feed)
        self.assert_works()

    def assert_works(self):
        for got, wanted in zip(self.model.run(self.feed).values(), self.expected, strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-5)

    def assert_refuses(self, message, **changes):
        start = time.process_time()
        with pytest.raises(lissom.Error, match=message):
            self.model.run(self.feed | changes)
        assert time.process_time() - start < 2  # Filling the memory would take far longer.
        self.assert_works()


INDEXED = {
    "Gather": ("Gather(x, at)", {"at": [4, -5, 0]}),
    "GatherElements": ("GatherElements(x, at)", {"at": [[4, -5, 0]]}),
    "GatherND": ("GatherND(x, points)", {"points": [[4, 0], [0, 4]]}),
    "ScatterElements": ("ScatterElements(x, at, new)", {"at": [[4, -5, 0]], "new": ROWS[:1, :3]}),
    "ScatterND": ("ScatterND(x, points, new)", {"points": [[4, 0], [0, 4]], "new": ROWS[0, :2]}),
    "sums": (
        'ScatterND<reduction = "add">(x, points, new)',
        {"points": [[4], [4]], "new": ROWS[:2]},
    ),
}


@pytest.mark.parametrize("operator", INDEXED)
def test_an_index_out_of_range_is_an_error(device, operator):
    call, inputs = INDEXED[operator]
    feed = {"x": ROWS} | {name: np.array(value) for name, value in inputs.items()}
    served = Served(f"y = {call}", feed, device=device)
    name = next(iter(inputs))
    # Some of them are good indices once they are cut to 32 bits, or multiplied by a stride.
    for index in (5, -6, 2**31, 2**32, -(2**32), 2**62, 2**63 - 1, -(2**63)):
        indices = feed[name].copy()
        indices.flat[0] = index
        served.assert_refuses('"y".*out of range', **{name: indices})
    served.assert_refuses("out of range|empty|exceed", x=ROWS[:0])


def between_walls():
    """A page of floats. To touch a byte beside it kills the process."""
    pages = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), np.float32).reshape(3, 8, -1)
    for wall in pages[::2]:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(wall.ctypes.data), mmap.PAGESIZE, 0) == 0
    return pages[1]


@pytest.mark.parametrize("call", ["Gather(x, at)", "ScatterND(x, points, x)"])
def test_an_index_just_out_of_range_touches_nothing(call):
    """Only a CPU uses the caller's arrays where they are. The simulator watches a GPU's kernels."""
    x, y, at = between_walls(), between_walls(), np.arange(8)
    feed = {"x": x} | ({"at": at} if "at)" in call else {"points": at[:, None]})
    model = lissom.compile(model_of(f"y = {call}", feed).SerializeToString())
    for at[0] in (8, -9):
        with pytest.raises(lissom.Error, match="out of range"):
            model.run(feed, out={"y": y})
    at[0], x[:] = 0, 7
    model.run(feed, out={"y": y})
    assert (y == 7).all()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64])
def test_integer_division_by_zero_gives_zero(device, dtype):
    limits = np.iinfo(dtype)
    a = np.resize(np.array([limits.min, limits.max, 0, 7], dtype), 37)
    feed = {"a": np.full(37, 100, dtype), "b": np.full(37, 3, dtype)}
    body = "y = Div(a, b)\ny2 = Mod(a, b)\ny3 = Mod<fmod = 1>(a, b)"
    model = lissom.compile(model_of(body, feed).SerializeToString(), device=device)
    for result in model.run({"a": a, "b": np.zeros_like(a)}).values():
        np.testing.assert_array_equal(result, 0)
    if limits.min < 0:  # The other division that traps on x86.
        quotients, *remainders = model.run({"a": a, "b": np.full_like(a, -1)}).values()
        np.testing.assert_array_equal(quotients, -a)
        np.testing.assert_array_equal(remainders, 0)
    np.testing.assert_array_equal(model.run(feed)["y"], feed["a"] // 3)


SIZES = "rows = Shape<end = 1>(x)\nothers = Shape<end = 1>(z)\n"


def test_a_size_that_is_divided_by_zero_gives_zero_too(device):
    body = "q = Div(rows, others)\nr = Mod(rows, others)\ny = Concat<axis = 0>(q, r)"
    served = Served(SIZES + body, {"x": ROWS, "z": ROWS[:2]}, device=device)
    assert list(served.model.run({"x": ROWS, "z": ROWS[:0]})["y"]) == [0, 0]
    served.assert_works()


def test_a_range_cannot_step_by_zero(device):
    body = "n = Squeeze(rows)\nstep = Squeeze(others)\ny = Range(step, n, step)"
    served = Served(SIZES + body, {"x": ROWS, "z": ROWS[:2]}, device=device)
    served.assert_refuses(r"\(Range\).*(zero|0)", z=ROWS[:0])


SIZED = {
    "ConstantOfShape": "ConstantOfShape(sizes)",
    "Expand": "Expand(x, sizes)",
    "Tile": "Tile(x, sizes)",
    "Pad": "Pad(x, pads)",
    "Resize": 'Resize(x, "", "", sizes)',
}


@pytest.mark.parametrize("operator", SIZED)
def test_sizes_that_overflow_or_pass_the_limit_are_refused(device, operator):
    body = f"pads = Concat<axis = 0>(sizes, sizes)\ny = {SIZED[operator]}"
    feed = {"x": ROWS[1:2, :1], "sizes": np.array([2, 3])}
    served = Served(body, feed, device=device, memory_limit="1M")
    served.assert_refuses("needs at least .* memory_limit is 1048576", sizes=np.array([600, 600]))
    for sizes in ([2**20, 2**20], [2**32, 2**32], [2**62, 4], [2**63 - 1, 2**63 - 1]):
        served.assert_refuses(
            "memory_limit|too large|overflow|impossible|cannot have the size", sizes=np.array(sizes)
        )


OUTER_SUMS = "turned = Transpose(x)\nouter = MatMul(x, turned)\ny = MatMul(outer, x)"


class Repeated:
    """A row that holds one element, as PyTorch's `expand` gives it."""

    def __init__(self, count):
        row = np.lib.stride_tricks.as_strided(np.ones(1, np.float32), (1, count), (0, 0))
        self.__dlpack__, self.__dlpack_device__ = row.__dlpack__, row.__dlpack_device__


def test_intermediate_values_and_copies_of_inputs_count(device):
    served = Served(OUTER_SUMS, {"x": ROWS}, device=device, memory_limit=1 << 20)
    served.assert_refuses("memory_limit", x=np.ones((600, 7), np.float32))
    served.assert_refuses("at least 8388608 bytes", x=Repeated(2**21))
    assert served.model.run({"x": np.ones((400, 7), np.float32)})["y"][0, 0] == 2800


def test_the_limit_is_the_devices_memory_by_default():
    served = Served(OUTER_SUMS, {"x": ROWS})
    served.assert_refuses("needs at least .* the device has", x=np.ones((2**22, 1), np.float32))


def test_a_loop_that_gathers_without_end_meets_the_limit(device):
    body = """y = Loop<body = step (int64 i, bool go) => (bool again, float[5, 7] row) {
        again = Identity(go)
        row = Neg(x)
    }>(count, "")"""
    served = Served(body, {"x": ROWS, "count": np.array(3)}, device=device, memory_limit="64K")
    served.assert_refuses("memory_limit", count=np.array(2**62))


def test_a_states_caches_count(device):
    source = lissom.ir.parse("""graph main(%new: f32[n], %past: f32[p]) {
        %all = concat(%past, %new) axis=0
        return present = %all
    }""")
    model = lissom.compile(source, device=device, memory_limit="6K")
    state = model.new_state()
    model.run({"new": np.ones(1000, np.float32)}, state=state)
    with pytest.raises(lissom.Error, match="memory_limit"):
        model.run({"new": np.ones(25, np.float32)}, state=state)
    model.run({"new": np.ones(24, np.float32)}, state=state)
    assert state.length == 1024


def test_the_limit_belongs_to_loading(tmp_path):
    path = tmp_path / "model.lsm"
    Served(OUTER_SUMS, {"x": ROWS}, memory_limit="64 KiB").model.save(path)
    large = {"x": np.ones((600, 7), np.float32)}
    lissom.load(path).run(large)
    with pytest.raises(lissom.Error, match="memory_limit is 65536"):
        lissom.load(path, memory_limit="64kb").run(large)
    assert "memory_limit" in fails_in_a_line(
        "run", path, "--shapes", "x:600x7", "--memory-limit", "1M"
    )
    for text in ("", "-1", "1.5G", "lots", "9999999999999G"):
        with pytest.raises(lissom.Error, match=r"memory_limit: .* is not a number of bytes"):
            lissom.load(path, memory_limit=text)
