"""What a user is told while a slow launch runs, by a clock that the test moves."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from kernellab import sim
from kernellab.program import progress
from kernellab.program.report import Report
from kernellab.sim.threads import Chunk


@pytest.fixture
def notes(monkeypatch, capsys):
    """Takes each launch as the seconds of its chunks, which have a block each. Gives the notes by their times."""

    def notes(*launches, paging_seconds=0):
        clock, said = SimpleNamespace(now=0), {}
        times = SimpleNamespace(monotonic=lambda: clock.now, process_time=lambda: clock.now)
        system = SimpleNamespace(times=lambda: SimpleNamespace(system=min(clock.now, paging_seconds)))
        monkeypatch.setattr(progress, "time", times)
        monkeypatch.setattr(progress, "os", system)
        whole_run = progress.Progress(Report(Path()))

        def listen():
            if text := capsys.readouterr().err:
                said[clock.now] = text.removeprefix("kernellab: note: ").strip()

        for chunks in launches:
            observer = progress.LaunchProgress(whole_run, "k", sanitizes=True)
            for start, seconds in enumerate(chunks):
                observer.begin(chunk := Chunk(None, sim.Geometry.of(len(chunks), 32), range(len(chunks)), start, 1))
                for _ in range(seconds):
                    clock.now += 1
                    observer.ran(None, SimpleNamespace(chunk=chunk))
                    listen()
            whole_run.count_launch(sanitizes=True)
            listen()
        return said

    return notes


def test_a_launch_of_minutes_says_so_after_five_seconds_and_at_least_each_minute(notes):
    said = notes([2] * 120)
    assert list(said) == [5, 10, 20, 40, 80, 140, 200]
    assert said[5].startswith("k has run 2 of its 120 blocks, and needs about 4 minutes more. The simulator is far")
    assert said[200] == "k has run 99 of its 120 blocks, and needs about 42 s more."


def test_a_slow_start_is_forgotten(notes):
    said = notes([6, 6, 6, *[1] * 97])
    assert said[5].startswith(
        "k is still running after 5 s, in the first 1 of its 100 blocks. The rest may need over 8"
    )
    assert said[40] == "k has run 24 of its 100 blocks, and needs about 76 s more."


def test_one_long_block_is_said_to_be_running(notes):
    assert notes([12])[10] == "k is still running after 10 s."


def test_launches_that_are_short_or_nearly_over_say_nothing(notes):
    assert notes([1] * 4, [1] * 8) == {}


def test_short_launches_that_add_up_are_counted(notes):
    said = notes(*[[2]] * 35)
    assert list(said) == [20, 40, 60]
    assert said[60] == "The program is still running, after 30 launches."


def test_the_time_that_new_pages_take_is_not_expected_again(notes):
    assert "minutes" in notes([4, 4, 4, *[1] * 97])[5]
    said = notes([4, 4, 4, *[1] * 97], paging_seconds=11)
    assert not any("minutes" in each for each in said.values())
    assert any("needs about 8" in each for each in said.values())


def test_many_slow_launches_do_not_flood_the_output(notes):
    assert 10 <= len(notes(*[[1] * 20] * 50)) <= 20
