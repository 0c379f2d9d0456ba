import ml_dtypes
import numpy as np
import pytest

import kernellab as kl
from kernellab import cp
from kernellab.course import catalog
from kernellab.errors import ArgumentTypeError, ArgumentValueError
from kernellab.models import gpt2, llama
from kernellab.models.serving import Engine, prompt_lookup, runner
from kernellab.ops import serving
from kernellab.ops.attention.general import Math
from kernellab.tensor.registry import run

LLAMA = llama.Config(
    vocabulary=11, positions=40, layers=1, heads=4, kv_heads=2, channels=16, mlp_channels=8, head_dim=8
)


def small(device="cpu", dtype=np.float32, config=LLAMA, seed=0):
    """With weights large enough that every token and position matters."""
    rng, kind = np.random.default_rng(seed), llama.Llama if config is LLAMA else gpt2.GPT2
    return kind(config, {name: rng.normal(0, 0.6, shape) for name, shape in config.shapes().items()}, device, dtype)


def holds_no_page(engine):
    return engine.scheduler.allocator.free == engine.pages and not any(engine.scheduler.allocator.references)


@pytest.mark.parametrize("seed", range(24))
def test_whatever_the_load_each_request_gets_what_it_would_alone(seed):
    rng = np.random.default_rng(seed)
    model = small(dtype=np.float64, config=gpt2.Config(11, 40, 1, 2, 8) if seed % 4 == 3 else LLAMA)
    page_size, draft = int(rng.choice([1, 3, 4, 16])), [None, prompt_lookup, small(seed=seed % 2)][seed % 3]
    limits = {"max_batch": int(rng.integers(1, 9)), "step_tokens": int(rng.integers(2, 20))}
    engine = Engine(model, -(-int(rng.integers(30, 50)) // page_size), page_size, draft=draft, **limits)
    engine._runner._layers[...] = np.nan  # so that reading a slot that was never written shows
    stem, arrivals, asked = rng.integers(11, size=12).tolist(), rng.integers(0, 25, 10), {}
    step = 0
    while step <= arrivals.max() or not engine.is_idle:
        for _ in range(np.count_nonzero(arrivals == step)):
            prompt = stem[: rng.integers(13)] + rng.integers(11, size=rng.integers(1, 6)).tolist()
            settings = prompt, int(rng.integers(0, 13)), float(rng.choice([0, 1.5])), 7, int(rng.integers(99)), 0.95
            asked[engine.submit(*settings)] = settings
        live = [each for each in asked if not each.ended]
        if live and rng.random() < 0.05:
            engine.cancel(live.pop(rng.integers(len(live))))
        chunks = engine.step()
        assert [chunk.request for chunk in chunks[:1]] == live[:1]  # the oldest always advances
        assert sum(len(chunk.ids) for chunk in chunks) <= limits["step_tokens"]
        held = [page for each in asked for page in each.pages]
        assert engine.scheduler.allocator.references == np.bincount(held, minlength=engine.pages).tolist()
        step += 1
        assert step < 1000
    assert holds_no_page(engine)
    for request, settings in asked.items():
        alone = model.generate(*settings)
        assert request.output == (alone[: request.written] if request.ended == "cancelled" else alone)


def test_too_few_pages_preempt_the_youngest_which_then_finishes():
    engine = Engine(model := small(), pages=5, page_size=2)
    old, young = engine.submit([1, 2], 8), engine.submit([3, 4], 8)
    assert [list(engine.stream(each)) for each in (young, old)] == [model.generate(x, 8) for x in ([3, 4], [1, 2])]
    assert (old.preemptions, young.preemptions) == (0, 1)


def test_a_shared_prefix_is_computed_once_until_the_weights_change():
    engine, prefix = Engine(model := small(), pages=8, page_size=4), [1, 2, 3, 4, 5, 6, 7, 8]
    engine.generate([[*prefix, 9]], 1)
    requests = [engine.submit(each, 3) for each in ([*prefix, 0], prefix, [0, *prefix[1:], 9])]
    assert [len(chunk.ids) for chunk in engine.step()] == [1, 4, 9]
    assert requests[0].pages[0] == requests[1].pages[0] != requests[2].pages[0]
    llama.Trainer(model, lr=0.5).step([prefix[:-1]], [prefix[1:]])
    again = engine.submit([*prefix, 0], 6)
    for each in requests:
        engine.cancel(each)
    assert (list(engine.stream(again)), again.shared) == (model.generate([*prefix, 0], 6), 0)


def test_right_guesses_save_steps_and_stop_where_the_text_does():
    model = small()
    expected = model.generate([1], 12)
    request = (engine := Engine(model, draft=model, draft_tokens=3)).submit([1], 12)
    assert [len(engine.step()) for _ in range(4)] == [1, 1, 1, 0]
    assert (request.output, request.drafted, request.accepted) == (expected, 9, 9)
    assert engine.generate([[1]], 12, stop_ids=[expected[2]]) == [expected[: expected.index(expected[2]) + 1]]
    assert [prompt_lookup(text, 2) for text in ([1, 2, 3, 4, 2, 5, 1, 2], [7, 7], [1, 2], [1])] == [[3, 4], [7], [], []]


def test_a_request_that_can_never_fit_is_refused_and_the_others_go_on():
    engine = Engine(model := small(), pages=3, page_size=4)
    first = engine.submit([1, 2], 11)
    with pytest.raises(ArgumentValueError, match="need room for 13, and the engine's cache has 12"):
        engine.submit([1, 2], 12)
    with pytest.raises(ArgumentValueError, match="refuses number 1"):
        engine.generate([[1], [1] * 13], 1)
    assert (list(engine.stream(first)), engine.is_idle, holds_no_page(engine)) == (
        model.generate([1, 2], 11),
        True,
        True,
    )


def test_a_request_whose_logits_are_not_numbers_fails_alone():
    model = small(config=gpt2.Config(11, 40, 1, 2, 8))
    with kl.no_grad():
        model.weights["wpe.weight"][5] = np.nan
    engine = Engine(model, pages=4, page_size=4)
    bad, good = engine.submit([1] * 5, 4), engine.submit([2], 4)
    with pytest.raises(ArgumentValueError, match="diverged"):
        list(engine.stream(bad))
    assert (bad.ended, list(engine.stream(good)), holds_no_page(engine)) == ("failed", model.generate([2], 4), True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: Engine("gpt2"), "takes a model"),
        (lambda m: Engine(m, pages=0), "`pages` must be at least 1"),
        (lambda m: Engine(m, page_size=1.5), "`page_size` must be a whole number"),
        (lambda m: Engine(m, draft="ngram"), "a smaller model or a function"),
        (lambda m: Engine(m, draft=gpt2.GPT2(gpt2.Config(12, 4, 1, 1, 2))), "has 12 tokens, and the model has 11"),
        (lambda m: Engine(m, draft=lambda *_: [11]).generate([[1]], 3), "id 11"),
        (lambda m: Engine(m).generate([1, 2], 3), "takes a list of prompts"),
        (lambda m: Engine(m).generate(["Hello"], 3), "Encode it"),
        (lambda m: Engine(m).generate([[1]], [3, 4]), "1 prompts, and `n` has 2"),
        (lambda m: Engine(m).submit([1], 41), "the model's context has 40"),
        (lambda m: Engine(m).submit([1], 4, stop_ids=2), "a list of ids"),
        (lambda m: list(Engine(m).stream(Engine(m).submit([1], 4))), "another engine"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ArgumentValueError, ArgumentTypeError), match=message):
        call(small())


def test_on_cuda_a_graph_for_each_size_writes_what_numpy_writes(monkeypatch):
    shapes, real_step = [], runner.Runner._step
    prompts, settings = [[1, 2, 3], [4], [5, 6, 7], [8], [9]], {"temperature": 1.5, "top_k": 6, "seed": 3}
    expected = Engine(small()).generate(prompts, 6, **settings)
    monkeypatch.setattr(runner.Runner, "_step", lambda *each: (shapes.append(each[1].tokens), real_step(*each)))
    assert Engine(small("cuda"), pages=20, page_size=3).generate(prompts, 6, **settings) == expected
    assert shapes == [12, 6, 6]  # a prefill of 9 tokens, and then a warm-up and a capture for five steps of 5


@pytest.mark.parametrize(
    ("dtype", "group", "d", "page_size", "is_plain"),
    [
        (ml_dtypes.bfloat16, 4, 64, 16, False),
        (np.float16, 18, 20, 3, False),
        (np.float32, 1, 128, 5, False),
        (ml_dtypes.bfloat16, 3, 136, 1, False),
        (np.float16, 2, 8, 7, True),
    ],
)
@pytest.mark.parametrize("sequences", [[(1, 150)], [(1, 1), (7, 40), (1, 33), (5, 5), (2, 0)]])
def test_the_paged_kernel_agrees_with_numpy(rng, monkeypatch, dtype, group, d, page_size, is_plain, sequences):
    if is_plain:  # as on a GPU with no cp.async
        monkeypatch.setattr(serving, "math_for", lambda _: Math.PLAIN)
    kv_heads, pages = len(sequences[:2]), [-(-length // page_size) for _, length in sequences]
    page_tables = rng.permutation(sum(pages) + 2).astype(np.int32)
    described = [(*each, start) for each, start in zip(sequences, np.cumsum([0, *pages]), strict=False)]
    tiles = np.pad(serving.query_tiles(described, group), ((0, 1), (0, 0))).astype(np.int32)
    cache = np.full((2, 1, kv_heads, len(page_tables) * page_size, d), np.nan, dtype)
    for _, slots in serving.sequences_in(page_tables, tiles, page_size):
        cache[..., slots, :] = rng.standard_normal((2, 1, kv_heads, len(slots), d))
    qkv = rng.standard_normal((1, sum(tokens for tokens, _ in sequences), kv_heads * group + 1, d)).astype(dtype)
    expected = run(
        "cpu", "attention_paged", qkv[:, :, 1:].astype(float), *cache.astype(float), page_tables, tiles, page_size
    )
    got = serving.attention_paged(cp.asarray(qkv)[:, :, 1:], *map(cp.asarray, (*cache, page_tables, tiles)), page_size)
    np.testing.assert_allclose(got.get().astype(float), expected, atol=4e-6 + 3 * float(ml_dtypes.finfo(dtype).eps))


@pytest.mark.parametrize("sequences", [[(1, 1100)], [(1, 1), (7, 240), (2, 0)]])
def test_the_paged_kernel_merges_in_a_cluster(on_hopper, launched, rng, monkeypatch, sequences):
    monkeypatch.setattr(kl.device(), "sms", lambda if_simulated=0: 48)
    test_the_paged_kernel_agrees_with_numpy(rng, monkeypatch, ml_dtypes.bfloat16, 4, 64, 16, False, sequences)
    assert "paged_merge" not in launched()
    assert any("-DCLUSTER_BLOCKS" in str(options) for _, options, _ in kl.device().launched)


@pytest.mark.parametrize("names", [("append",), ("attention",), ("merge",), ("append", "attention", "merge")])
def test_the_engine_runs_the_labs_kernels_and_credits_them(names):
    answers = {f"serving.{name}": catalog.find(f"serving.{name}").solution for name in names}
    prompts = [[1, 2, 3, 4, 5, 6, 7], [4], [5, 6]]  # 10 tokens, so there is padding, and a split with no keys
    with kl.using_answers(answers), kl.authors() as ran:
        served = Engine(small("cuda"), pages=9, page_size=3).generate(prompts, 2)
    assert served == Engine(small()).generate(prompts, 2)
    assert {each for credit in ran for each in credit.yours} == set(answers)
