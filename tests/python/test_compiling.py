"""Targets, plans, the cache and tuning, as users meet them."""

import fcntl
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import lissom
import samples
from conftest import HAS_GPU, needs_gpu
from samples import check_scorer, scorer_inputs
from test_cli import COMMAND, fails_in_a_line, succeeds


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("LISSOM_CACHE_MB")
    Path("scorer.onnx").write_bytes(samples.scorer())
    return tmp_path / "cache" / "lissom"


def programs_in(cache):
    """By name, with the number of the file, which a rewrite changes."""
    return {path.name: path.stat().st_ino for path in cache.glob("*.lsm")}


def check(model, sizes=(0, 1, 7, 300)):
    for n in sizes:
        check_scorer(model.run(scorer_inputs(n)), scorer_inputs(n))


def test_the_best_target_that_fits_is_used():
    own = lissom.devices()[0].target
    model = lissom.compile("scorer.onnx", target=["x86-64-v4-amx", "x86-64", own])
    model.save("all.lsm")
    loaded = lissom.load("all.lsm")
    assert model.target == loaded.target == own
    check(loaded)
    loaded.save("again.lsm")
    assert Path("again.lsm").read_bytes() == Path("all.lsm").read_bytes()
    held = {program["target"] for program in succeeds("inspect", "all.lsm", "--json")["programs"]}
    assert held == {"x86-64", own, "x86-64-v4-amx"}


def test_a_file_that_fits_no_target_says_so():
    cpu = lissom.devices()[0]
    if cpu.target.startswith("x86-64-v4-"):
        pytest.skip("this CPU runs nearly every target")
    report = succeeds(
        "compile", "scorer.onnx", "--target", "x86-64-v4-amx,x86-64-v4-vnni", "-o", "m.lsm"
    )
    assert "compiled for x86-64-v4-vnni,x86-64-v4-amx" in report
    assert (
        "m.lsm: the model was compiled for x86-64-v4-vnni and x86-64-v4-amx, "
        f"which {cpu.name} cannot run; compile it for {cpu.target}"
    ) in fails_in_a_line("run", "m.lsm", "--shapes", "ids:1")


@needs_gpu
def test_a_program_for_sm_80_runs_on_any_later_gpu():
    lissom.compile("scorer.onnx", target="sm_80").save("m.lsm")
    check(lissom.load("m.lsm"))


def test_each_set_of_shapes_gets_a_plan(device):
    check(lissom.compile("scorer.onnx", device=device, opt_shapes=[{"ids": [1]}, "ids:500"]))
    words = ["--opt-shapes", "ids:500", "--opt-shapes", "ids:1", "--device", device]
    succeeds("compile", *words, "scorer.onnx", "-o", "m.lsm")
    for n, plan in ((3, 0), (100, 1)):
        (program,) = succeeds("inspect", "m.lsm", "--shapes", f"ids:{n}", "--json")["programs"]
        assert program["plans"] == ["ids:1,x:1x5", "ids:500,x:500x5"]
        assert program["plan"] == plan


def test_expected_shapes_restrict_nothing(device):
    check(lissom.compile("scorer.onnx", device=device, min_shapes="ids:2", max_shapes="ids:4"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "tf32"}, "tf32 is for NVIDIA GPUs"),
        ({"target": "x86-64,sm_90"}, "different kinds of device"),
        ({"target": "x86-64,"}, 'unknown target ""'),
        ({"opt_shapes": ["ids:1", "nobody:2"]}, 'no input "nobody"'),
        ({"tune": "long"}, "not a number of seconds"),
        ({"tune": -1}, "not a number of seconds"),
        ({"tune": float("nan")}, "not a number of seconds"),
        ({"cache": "sometimes"}, "cache must be true or false"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(lissom.Error, match=message):
        lissom.compile("scorer.onnx", **options)


def test_the_second_compile_is_the_first_ones_file(cache):
    lissom.compile("scorer.onnx", cache=True)
    kept = programs_in(cache)
    assert len(kept) == 1
    Path("scorer.onnx").rename("other.onnx")
    for source in ("other.onnx", samples.scorer()):
        model = lissom.compile(source, cache=True, threads=1)
        assert str(cache / min(kept)) in Path("/proc/self/maps").read_text()
        check(model)
        del model
    assert programs_in(cache) == kept


def test_every_option_is_part_of_the_key(cache):
    changes = [
        {},
        {"target": "x86-64"},
        {"precision": "fp16"},
        {"precision": "fp16", "keep_fp32": "product"},
        {"opt_shapes": "ids:3"},
        {"opt_shapes": ["ids:3", "ids:300"]},
        {"min_shapes": "ids:3"},
        {"max_shapes": "ids:3"},
        {"fix_shapes": "ids:3"},
        {"size_names": "ignore"},
        {"seed": 1},
    ]
    for options in changes:
        lissom.compile("scorer.onnx", cache=True, **options)
    assert len(programs_in(cache)) == len(changes)


def test_changed_external_data_is_noticed():
    onnx.save(
        onnx.load("scorer.onnx"),
        "m.onnx",
        save_as_external_data=True,
        location="data",
        size_threshold=0,
    )
    check(lissom.compile("m.onnx", cache=True))
    before = Path("data").stat()
    Path("data").write_bytes(bytes(before.st_size))
    os.utime("data", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not lissom.compile("m.onnx", cache=True).run(scorer_inputs(5))["scores"].any()


@pytest.mark.parametrize("damage", ["empty", "truncated", "weight", "newer"])
def test_a_damaged_entry_is_rebuilt(cache, damage):
    lissom.compile("scorer.onnx", cache=True)
    (entry,) = cache.glob("*.lsm")
    whole = entry.read_bytes()
    spoiled = whole.replace(samples.TABLE.tobytes(), (samples.TABLE + 1).tobytes())
    newer = (Path(__file__).parents[1] / "fixtures" / "newer.lsm").read_bytes()
    kinds = {"empty": b"", "truncated": whole[:-300], "weight": spoiled, "newer": newer}
    entry.write_bytes(kinds[damage])
    assert entry.read_bytes() != whole
    check(lissom.compile("scorer.onnx", cache=True))
    assert entry.read_bytes() == whole


def test_the_least_recently_used_entries_make_room(cache, monkeypatch):
    monkeypatch.setenv("LISSOM_CACHE_MB", "1")

    def compile_table(rows):
        model = samples.from_text("g (int64[n] i) => (float[n] y) { y = Gather(table, i) }")
        table = np.arange(rows, dtype=np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
        before = set(programs_in(cache))
        lissom.compile(model.SerializeToString(), cache=True)
        return set(programs_in(cache)) - before

    first, second = compile_table(100_000), compile_table(100_001)
    for age, (name,) in enumerate((second, first)):
        os.utime(cache / name, (1e9 - age, 1e9 - age))
    (cache / "notes.txt").write_text("not the cache's own")
    assert not compile_table(100_000)
    third = compile_table(100_002)
    assert not compile_table(300_000)
    assert set(programs_in(cache)) == first | third and len(first | third) == 2
    assert (cache / "notes.txt").exists()


def test_the_cache_can_be_turned_off(cache, monkeypatch):
    lissom.compile("scorer.onnx", cache=False)
    succeeds("compile", "scorer.onnx", "--no-cache", "-o", "m.lsm")
    monkeypatch.setenv("LISSOM_CACHE_MB", "0")
    lissom.compile("scorer.onnx", cache=True)
    assert not cache.parent.exists()
    monkeypatch.setenv("LISSOM_CACHE_MB", "4G")
    with pytest.raises(lissom.Error, match="LISSOM_CACHE_MB must be a count"):
        lissom.compile("scorer.onnx")


def test_an_unusable_cache_is_no_failure(cache):
    cache.parent.write_text("a file, where the folder should be")
    check(lissom.compile("scorer.onnx", cache=True))
    check(lissom.compile("scorer.onnx", tune=0.01))


def test_a_folder_that_others_can_write_to_is_not_used(cache):
    cache.mkdir(parents=True)
    cache.chmod(0o777)
    check(lissom.compile("scorer.onnx", cache=True))
    assert not list(cache.iterdir())


def test_processes_fill_one_cache_at_once(cache):
    words = [COMMAND, "compile", "scorer.onnx", "--tune", "0.01", "-o"]
    running = [subprocess.Popen([*words, f"{i}.lsm"], stdout=subprocess.DEVNULL) for i in range(4)]
    assert [process.wait(300) for process in running] == [0] * 4
    assert {path.suffix for path in cache.iterdir()} == {".lsm", ".choices", ".lock"}
    for path in [*Path().glob("*.lsm"), *cache.glob("*.lsm")]:
        check(lissom.load(path))


def test_later_compiles_take_the_tuned_model(cache, device):
    words = ["compile", "scorer.onnx", "--device", device, "--opt-shapes", "ids:200"]
    (tuning,) = succeeds(*words, "--tune", "2", "-o", "tuned.lsm", "--json")["tuning"]
    assert tuning["shapes"] == "ids:200,x:200x5" and tuning["failures"] == []
    assert 0 < tuning["tuned_ms"] <= tuning["untuned_ms"]
    check(lissom.load("tuned.lsm"))
    kept = programs_in(cache)
    succeeds(*words, "-o", "later.lsm")
    assert Path("later.lsm").read_bytes() == Path("tuned.lsm").read_bytes()
    assert programs_in(cache) == kept and len(kept) == 1


def test_damaged_choices_of_the_tuner_are_passed_over(cache):
    words = ["compile", "scorer.onnx", "--opt-shapes", "ids:200", "-o"]
    succeeds(*words, "untuned.lsm", "--no-cache")
    succeeds(*words, "tuned.lsm", "--tune", "0.5")
    (choices,) = cache.glob("*.choices")
    for damaged in (b"", b"\xff" * 99, re.sub(rb" \d+\n", b" 9999\n", choices.read_bytes())):
        choices.write_bytes(damaged)
        for entry in cache.glob("*.lsm"):
            entry.unlink()
        succeeds(*words, "later.lsm")
        assert Path("later.lsm").read_bytes() == Path("untuned.lsm").read_bytes()


def test_tuning_waits_for_the_device(cache):
    cache.mkdir(mode=0o700, parents=True)
    with (cache / "cpu-0.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        words = ["compile", "scorer.onnx", "--tune", "1", "-o", "m.lsm"]
        process = subprocess.Popen([COMMAND, *words])
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(2)
    assert process.wait(300) == 0


@pytest.mark.skipif(HAS_GPU, reason="this machine has a GPU")
def test_tuning_needs_the_device():
    with pytest.raises(lissom.Error, match="tuning needs a device that runs the model"):
        lissom.compile("scorer.onnx", target="sm_90", tune=1)
