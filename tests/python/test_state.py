"""Decoders whose caches stay in a state."""

import copy
import functools
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import lissom
import small_decoders as small
from conftest import needs_gpu
from graphs import model_of
from oracle import reference_session
from test_cli import succeeds

forms = pytest.mark.parametrize("form", small.FORMS)


@functools.cache
def compiled(form, device, precision="fp32"):
    source = small.decoder(form).SerializeToString()
    return lissom.compile(source, device=device, precision=precision)


@functools.cache
def reference(form):
    return small.Reference(form)


def tokens(batch, count, seed=0):
    return np.random.default_rng(seed).integers(small.WORDS, size=(batch, count))


def assert_close(got, wanted, tolerance=2e-5):
    assert got.shape == wanted.shape
    errors = np.linalg.norm(got - wanted, axis=-1) / np.linalg.norm(wanted, axis=-1)
    assert errors.max() < tolerance, errors


def advance(model, state, ids, counts, form="plain", mask=None, **how):
    """Feeds the tokens after those that the state has, so many at a time."""
    mask = np.ones_like(ids) if mask is None else mask
    logits = []
    for count in counts:
        start, end = state.length, state.length + count
        outputs = model.run(
            small.feed_for(form, ids[:, start:end], mask[:, :end]), state=state, **how
        )
        assert list(outputs) == ["logits"]
        assert state.length == end
        logits.append(outputs["logits"])
    return np.concatenate(logits, axis=1)


@forms
@pytest.mark.parametrize("batch", [1, 3])
def test_steps_and_prompts_in_any_order_give_the_logits_of_one_call(form, device, batch):
    model = compiled(form, device)
    counts = [1, 19, 1, 1, 2, 1, 37, 1, 3, 1]
    ids = tokens(batch, sum(counts))
    state = model.new_state(capacity=3)
    assert_close(advance(model, state, ids, counts, form), reference(form)(ids))
    assert state.capacity == 96


@forms
def test_rows_that_are_padded_on_the_left_give_what_they_give_alone(form, device):
    model = compiled(form, device)
    ids = tokens(3, 17)
    padding = [0, 5, 10]
    mask = (np.arange(17) >= np.array(padding)[:, None]).astype(np.int64)
    logits = advance(model, model.new_state(), ids, [11, *[1] * 6], form, mask)
    for row, start in enumerate(padding):
        assert_close(logits[row : row + 1, start:], reference(form)(ids[row : row + 1, start:]))


@forms
def test_plain_calls_pass_the_caches_in_and_out(form, device):
    model = compiled(form, device)
    ids = tokens(2, 8)
    caches = small.empty_caches(2)
    for start, end in [(0, 7), (7, 8)]:
        feed = small.feed_for(form, ids[:, start:end], np.ones_like(ids[:, :end]))
        outputs = model.run(feed | caches)
        caches = {f"past_key_values.{name}": outputs[f"present.{name}"] for name in small.CACHES}
    assert_close(outputs["logits"], reference(form)(ids)[:, 7:])
    assert [port.name for port in model.inputs if port.is_cache] == list(caches)
    assert [port.name for port in model.outputs if not port.is_cache] == ["logits"]


@pytest.mark.parametrize("count", [1, 4, 23])
def test_the_last_tokens_logits_come_alone(device, count):
    model = compiled("plain", device)
    ids = tokens(2, count + 1)
    logits = advance(model, model.new_state(), ids, [count, 1], last_token_only=True)
    assert_close(logits, reference("plain")(ids)[:, -2:])


@pytest.mark.parametrize("batch", [1, 3])
def test_halves_stay_near(device, batch):
    """Steps cross the ends of tiles, and take the places of rows that were cut off."""
    model = compiled("plain", device, "fp16")
    ids, state = tokens(batch, 54), model.new_state(capacity=32)
    advance(model, state, tokens(batch, 54, seed=1), [54])
    state.truncate(0)
    logits = advance(model, state, ids, [30, *[1] * 17, 2, 5])
    assert_close(logits, reference("plain")(ids), 1e-2)


def test_halves_do_not_round_the_angles_of_late_places(device):
    ids = tokens(1, 6)
    feed = small.feed_for("plain", ids, np.ones_like(ids))
    feed["position_ids"] += 5001  # Only their differences count.
    model = compiled("plain", device, "fp16")
    assert_close(model.run(feed, state=model.new_state())["logits"], reference("plain")(ids), 1e-2)


def test_nothing_is_prepared_between_steps_until_the_capacity_doubles(device):
    model = compiled("plain", device)
    ids = tokens(1, 150)
    state = model.new_state(capacity=70)
    advance(model, state, ids, [5, 1, 1])
    for steps, prepared in [(63, 0), (70, 1)]:
        before = model.statistics()
        logits = advance(model, state, ids, [1] * steps)
        after = model.statistics()
        assert after.shapes_prepared - before.shapes_prepared == prepared
        replays = steps - prepared if device == "cuda" else 0
        assert after.graph_replays - before.graph_replays == replays
    assert_close(logits, reference("plain")(ids)[:, 70:140])


def test_a_state_is_cut_back_and_reset(device):
    model = compiled("plain", device)
    ids, others = tokens(2, 12), tokens(2, 12, seed=1)
    others[:, :5] = ids[:, :5]
    state = model.new_state()
    advance(model, state, ids, [12])
    state.truncate(5)
    assert_close(advance(model, state, others, [1, 6]), reference("plain")(others)[:, 5:])
    state.reset()
    assert_close(advance(model, state, ids[:1], [3, 1]), reference("plain")(ids[:1, :4]))


@pytest.mark.parametrize("rows", [None, [2, 0, 2, 2], [1]])
def test_a_fork_goes_its_own_way(device, rows):
    model = compiled("plain", device)
    ids = tokens(3, 9)
    state = model.new_state(capacity=7)
    advance(model, state, ids, [6])
    fork = state.fork(rows)
    others = ids[rows or slice(None)].copy()
    others[:, 6:] = tokens(len(others), 3, seed=1)
    for step in range(6, 9):
        for one, own in [(fork, others), (state, ids)]:
            assert_close(advance(model, one, own, [1]), reference("plain")(own)[:, step : step + 1])


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_is_a_fork(device, duplicate):
    model = compiled("plain", device)
    ids = tokens(1, 4)
    state = model.new_state()
    advance(model, state, ids, [3])
    assert_close(advance(model, duplicate(state), ids, [1]), reference("plain")(ids)[:, 3:])
    assert state.length == 3


def test_learned_positions_may_be_cut_from_the_masks_running_sum(device):
    """As in OPT."""
    body = f"""
        start = Shape<start = 2, end = 3>("past_key_values.0.key")
        end = Constant<value_ints = [{np.iinfo(np.int64).max}]>()
        sums = CumSum(attention_mask, one)
        places = Slice(sums, start, end, axis_1)
        words = Gather(embeddings, input_ids)
        learned = Gather(embeddings, places)
        x = Add(words, learned)
        k = MatMul(x, wk0)
        v = MatMul(x, wv0)
        logits, "present.0.key", "present.0.value" =
            Attention<is_causal = 1, q_num_heads = {small.GROUPS}, kv_num_heads = {small.GROUPS}>(
                k, k, v, "", "past_key_values.0.key", "past_key_values.0.value")
    """
    names = small.CACHES[:2]
    source = small.assemble(
        [small.TOKENS, small.MASK, *map(small.past, names)],
        ["logits", *(f"present.{name}" for name in names)],
        body,
    )
    ids = tokens(2, 24)
    feed = {"input_ids": ids, "attention_mask": np.ones_like(ids)} | small.empty_caches(2, names)
    wanted = reference_session(source).run(["logits"], feed)[0]
    model = lissom.compile(source.SerializeToString(), device=device)
    assert_close(advance(model, model.new_state(4), ids, [3, 1, 19, 1], "microsoft"), wanted)


def test_threads_share_a_model(device):
    model = compiled("plain", device)
    all_ids = [tokens(1, 20, seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda ids: advance(model, model.new_state(8), ids, [1] * 20), all_ids)
        for ids, logits in zip(all_ids, results, strict=True):
            assert_close(logits, reference("plain")(ids))


def test_a_saved_model_has_states(device, tmp_path):
    compiled("microsoft", device).save(tmp_path / "model.lsm")
    model = lissom.load(tmp_path / "model.lsm")
    ids = tokens(1, 12)
    logits = advance(model, model.new_state(), ids, [11, 1], "microsoft")
    assert_close(logits, reference("microsoft")(ids))


def test_outputs_go_into_buffers(device):
    model = compiled("plain", device)
    ids = tokens(1, 3)
    out = {"logits": np.empty((1, 3, small.WORDS), np.float32)}
    advance(model, model.new_state(), ids, [3], out=out)
    assert_close(out["logits"], reference("plain")(ids))


def test_a_state_picks_the_branch_of_a_merged_export(device):
    model = lissom.compile(small.merged_decoder().SerializeToString(), device=device)
    ids = tokens(2, 26)
    state = model.new_state(capacity=4)
    for counts in ([5, 1, 20], [1, 24, 1]):
        assert_close(advance(model, state, ids, counts), reference("plain")(ids))
        state.truncate(0)


@pytest.mark.parametrize("capacity", [300, 5000, 70_000])
def test_a_long_prompt_runs_in_any_room(device, capacity):
    model = compiled("plain", device)
    ids = tokens(1, 291)
    logits = advance(model, model.new_state(capacity), ids, [256, 1, 33, 1])
    assert_close(logits, reference("plain")(ids))


def test_no_tokens_change_nothing(device):
    model = compiled("plain", device)
    ids = tokens(2, 4)
    assert_close(advance(model, model.new_state(), ids, [0, 3, 0, 1]), reference("plain")(ids))


@needs_gpu
def test_queued_steps_follow_one_another_across_streams():
    torch = pytest.importorskip("torch")
    model = compiled("plain", "cuda")
    ids = tokens(2, 40)
    feeds = [small.feed_for("plain", ids[:, [i]], np.ones((2, i + 1), np.int64)) for i in range(40)]
    feeds = [{name: torch.tensor(x, device="cuda") for name, x in one.items()} for one in feeds]
    torch.cuda.synchronize()
    streams = [torch.cuda.Stream(), torch.cuda.Stream()]
    state = model.new_state(capacity=16)
    logits = []
    for i, feed in enumerate(feeds):
        with torch.cuda.stream(streams[i % 2]):
            logits.append(torch.from_dlpack(model.run(feed, state=state)["logits"]))
        if i == 20:
            state = state.fork()
    torch.cuda.synchronize()
    assert_close(torch.cat(logits, 1).cpu().numpy(), reference("plain")(ids))


def test_a_state_holds_the_cache_of_cross_attention(device):
    source = small.merged_encoder_decoder()
    model = lissom.compile(source.SerializeToString(), device=device)
    session = reference_session(source)
    state = model.new_state(capacity=4)
    for frames in (7, 33):
        ids = tokens(2, 6)
        encoded = np.random.default_rng(frames).normal(size=(2, frames, small.WIDTH))
        feed = {"input_ids": ids, "encoder_hidden_states": np.float32(encoded)}
        unused = small.empty_caches(2, small.CROSSING_CACHES)
        wanted = session.run(["logits"], feed | unused | {"use_cache_branch": np.array([False])})[0]

        state.reset()
        assert_close(
            model.run(feed | {"input_ids": ids[:, :3]}, state=state)["logits"], wanted[:, :3]
        )
        for i in range(3, 6):
            step = model.run({"input_ids": ids[:, i : i + 1]}, state=state)["logits"]
            assert_close(step, wanted[:, i : i + 1])
        fork = state.fork([1])
        fork.truncate(0)
        assert_close(model.run({"input_ids": ids[1:]}, state=fork)["logits"], wanted[1:])


@pytest.mark.parametrize("form", ["plain", "standard", "microsoft"])
def test_a_step_rotates_and_appends_in_its_matmuls_and_repeats_no_head(form, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(small.decoder(form).SerializeToString())
    fused = str(lissom.ir.lower(lissom.ir.load(path, entry="step"), "fuse", entry="step"))
    kernels = re.findall(r"call\(.*kernel=\W*([a-z_]+)_\d", fused)
    first, second = (i for i, name in enumerate(kernels) if name == "attention")
    assert kernels[first + 1 : second] == ["matmul"] * 4


@pytest.mark.parametrize("form", ["plain", "standard", "microsoft"])
def test_a_step_in_halves_reads_the_settled_rows_of_both_caches_early(form, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(small.decoder(form).SerializeToString())
    options = {"entry": "step", "target": "sm_90", "precision": "fp16"}
    scheduled = str(lissom.ir.lower(lissom.ir.load(path, **options), "schedule", **options))
    kernels = re.findall(r"kernel attention_split_mma(.*?)@wait_for_previous", scheduled, re.S)
    assert kernels
    for before_the_wait in kernels:
        assert len(set(re.findall(r"= (settled\w*)\[", before_the_wait))) == 2


def test_the_last_layer_ends_with_the_kept_tokens_alone(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(small.decoder("plain").SerializeToString())
    simplified = str(lissom.ir.lower(lissom.ir.load(path, entry="prompt"), "simplify"))
    rows = re.findall(r"= matmul\(.* : f32\[batch, (\w+),", simplified)
    assert rows == ["tokens"] * 5 + ["kept_tokens"] * 4


def test_a_run_that_is_refused_leaves_the_state_as_it_was(device):
    model = compiled("plain", device)
    ids = tokens(2, 5)
    state = model.new_state()
    advance(model, state, ids, [4])
    step = small.feed_for("plain", ids[:, 4:], np.ones_like(ids))
    narrow = {name: value[:1] for name, value in step.items()}
    for feed, message in [
        (step | {"attention_mask": np.ones((2, 4), np.int64)}, "must be 5: the state has 4 tokens"),
        (step | {"attention_mask": narrow["attention_mask"]}, '"attention_mask" has a batch of 1'),
        (step | small.empty_caches(2), "is a cache, which the state holds"),
        (narrow, r"holds .* with the shape \[2, 2, 4, 64\], and these inputs need \[1, 2, 4, 64\]"),
        (step | {"input_ids": ids[:, 4:] + small.WORDS}, "out of range"),
        (step | {"pixels": ids}, 'no input "pixels"'),
    ]:
        with pytest.raises(lissom.Error, match=message):
            model.run(feed, state=state)
    for call, message in [
        (lambda: state.truncate(5), "cannot cut a state of 4 tokens back to 5"),
        (lambda: state.truncate(-1), "back to -1"),
        (lambda: state.fork([2]), "a batch of 2 has no row 2"),
        (lambda: model.new_state(-1), "capacity must lie between"),
        (lambda: model.new_state().fork([0]), "has not run"),
        (lambda: model.run(step, last_token_only=True), "only a run with a state"),
        (lambda: model.run(step, state=state, should_stop=lambda: True), "stopped the run"),
        (lambda: compiled("standard", device).run(step, state=state), "another model"),
    ]:
        with pytest.raises(lissom.Error, match=message):
            call()
    assert_close(advance(model, state, ids, [1]), reference("plain")(ids)[:, 4:])


def test_a_model_that_cannot_have_a_state_says_why(tmp_path):
    feed = {"past": np.ones((2, 3), np.float32)}
    for output, message in [
        ("y", "has no caches"),
        ("present", 'not input "past" with rows appended'),
    ]:
        source = model_of(f"{output} = Neg(past)\ny2 = Abs(past)", feed, symbolic=True)
        source.graph.output.add(name="present" if output == "present" else "y2")
        model = lissom.compile(source.SerializeToString())
        np.testing.assert_array_equal(model.run(feed)[output], -feed["past"])
        with pytest.raises(lissom.Error, match=message):
            model.new_state()
    onnx.save(source, tmp_path / "m.onnx")
    assert message in succeeds("inspect", tmp_path / "m.onnx")


def test_inspect_shows_the_caches(tmp_path):
    model = compiled("plain", "cpu")
    model.save(tmp_path / "m.lsm")
    (program,) = succeeds("inspect", tmp_path / "m.lsm", "--json")["programs"]
    assert (program["has_state"], program["why_no_state"]) == (True, None)
    listed = [port["is_cache"] for port in program["inputs"] + program["outputs"]]
    assert any(listed) and listed == [port.is_cache for port in model.inputs + model.outputs]
