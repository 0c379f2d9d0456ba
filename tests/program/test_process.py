import io
from types import SimpleNamespace

from kernellab.program import process


def test_a_call_that_is_cut_short_is_not_served():
    head = process._CALL.pack(7, 4, 1, *[0] * 32)
    link = SimpleNamespace(_incoming=io.BytesIO(head + b"full" + head + b"cu"))
    assert [call.arguments for call in process.Process.calls(link)] == [b"full"]
