import pytest

from kernellab.bench.work import WrongResultError
from kernellab.models.language.cache import KVCache
from kernellab.models.llama import Config
from kernellab.topics.llama import bench

TINY = Config(vocabulary=23, positions=16, layers=1, heads=4, kv_heads=2, channels=32, mlp_channels=24)


@pytest.mark.parametrize(("sizes", "impls"), [((1, 3, 1), 3), ((2, 3, 1), 3), ((1, 0, 5), 1)])
def test_a_benchmark_passes_the_model_and_refuses_a_wrong_one(monkeypatch, sizes, impls):
    monkeypatch.setattr(bench, "peer_of", lambda _: None)
    ours = ["kernellab", "kernellab/unfused", "kernellab/fused"]
    assert [each.impl for each in bench.contenders(TINY, *sizes)] == ours[:impls]

    def attend_stored(cache, layer, q, right=KVCache.attend_stored):
        return right(cache, layer, q) * (1 if q.dtype.itemsize == 4 else 2)

    monkeypatch.setattr(KVCache, "attend_stored", attend_stored)
    with pytest.raises(WrongResultError):
        list(bench.contenders(TINY, *sizes))


def test_the_works_count_what_the_chapter_does():
    one, many, prefill = bench.works()
    assert [round(each.bytes / 1e7) for each in (one, many)] == [249, 355]
    assert round(prefill.flops / 1e11) == 91
