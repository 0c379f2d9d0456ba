from kernellab.bench import readme, sweep
from kernellab.course.results import Results


def test_the_readmes_tables_follow_the_results(tmp_path, monkeypatch):
    times = {"matmul/1/f32": (1, 4), "matmul/2/f32": (4, 1)}
    rows = [
        {"work": work, "impl": impl, "ms": ms}
        for work, each in times.items()
        for impl, ms in zip(("kernellab", "torch/eager"), each, strict=True)
    ]
    monkeypatch.setattr(sweep, "recorded", lambda: [Results({"gpu": "NVIDIA H200", "works": times, "rows": rows})])
    (path := tmp_path / "README.md").write_text(f"Before\n{readme._START}typed by hand\n{readme._END}After\n")
    path.write_text(text := readme.stale(tmp_path)[path], encoding="utf-8")

    speedup = Results.of("softmax").speedup("softmax/8192x50257/f32", "kernellab", "torch")
    assert f"of a copy's bandwidth | {speedup:.2f}× |" in text
    assert "e+0" not in text
    assert "| `matmul` | 2 | 1.00× | 0.25× | 4.00× |" in text
    assert (text[:6], text[-6:], "by hand" in text, readme.stale(tmp_path)) == ("Before", "After\n", False, {})
