"""Kernel Lab's half of the link to a running program. link.cpp is the other half."""

import contextlib
import enum
import mmap
import os
import signal
import socket
import struct
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

CRASH = 2**32 - 1  # in place of a function's number
_CALL, _ORDER, _RESULT = struct.Struct("=2IQ32Q"), struct.Struct("=5Q"), struct.Struct("=Q")


class _Order(enum.IntEnum):
    RETURN, READ, WRITE, PRINT, MAP, UNMAP, ALLOCATE, CALL_BACK, BLOCK_SIZE = range(9)


class BadAddressError(Exception):
    """The program gave a host pointer to memory that it does not have."""


@dataclass(frozen=True)
class Call:
    function: int
    arguments: bytes
    thread: int
    stack: tuple[int, ...]  # return addresses, the innermost first


class Process:
    """A program that is linked with the stand-in runtime. It shares our standard streams, and the memory of `arena`."""

    def __init__(self, executable: Path, name: str, arguments: Sequence[str], memory_bytes: int) -> None:
        self._socket, theirs = socket.socketpair()
        watched, self._lifeline = socket.socketpair()
        with theirs, watched, _anonymous_file() as arena:
            os.ftruncate(arena, 2 * memory_bytes)  # it takes no room until it is written, and may become fragmented
            self.arena = mmap.mmap(arena, 0)
            passed = theirs.fileno(), arena, watched.fileno()
            self._child = subprocess.Popen(
                [name, *arguments],
                executable=executable,
                env=os.environ | {"KERNELLAB_LINK": " ".join(map(str, (*passed, memory_bytes)))},
                pass_fds=passed,
                start_new_session=True,  # so that all that it starts can be ended with it
            )
        self._incoming = self._socket.makefile("rb")
        threading.Thread(target=self._end_after_exit, daemon=True).start()

    def calls(self) -> Iterator[Call]:
        """Each waits for `finish_call`. They end with the program."""
        while len(head := self._incoming.read(_CALL.size)) == _CALL.size:
            function, size, thread, *stack = _CALL.unpack(head)
            if len(arguments := self._incoming.read(size)) < size:
                return  # it was killed between the two halves of a call
            yield Call(function, arguments, thread, tuple(filter(None, stack)))

    def finish_call(self, result: int) -> None:
        self._send(_Order.RETURN, result)

    def read(self, address: int, size: int) -> np.ndarray:
        self._send(_Order.READ, address, size)
        self._incoming.readinto((data := np.empty(size, np.uint8)).data)
        if not self._result():
            raise BadAddressError(address)
        return data

    def write(self, address: int, data: bytes | np.ndarray) -> None:
        self._send(_Order.WRITE, address, len(data))
        self._socket.sendall(data)  # type: ignore[arg-type]
        if not self._result():
            raise BadAddressError(address)

    def get(self, address: int, layout: str) -> tuple[Any, ...]:
        """The fields of a C struct, whose `layout` is in the codes of Python's struct module."""
        return struct.unpack(layout, self.read(address, struct.calcsize(layout)).data)

    def put(self, address: int, layout: str, *fields: Any) -> None:
        self.write(address, struct.pack(layout, *fields))

    def text(self, address: int) -> str:
        """A C string. Each read stays within a page, since the next may not exist."""
        found = b""
        while b"\0" not in found:
            found += self.read(address + len(found), 256 - (address + len(found)) % 256).tobytes()
        return found.partition(b"\0")[0].decode(errors="replace")

    def new_text(self, text: str) -> int:
        self.write(address := self._ask(_Order.ALLOCATE, len(text) + 1), text.encode() + b"\0")
        return address

    def print(self, data: bytes) -> None:
        """Through the program's own stdout, to keep its place among what the host prints."""
        self._send(_Order.PRINT, 0, len(data))
        self._socket.sendall(data)
        self._result()

    def map(self, address: int, size: int, arena_offset: int) -> bool:
        return bool(self._ask(_Order.MAP, address, size, arena_offset))

    def unmap(self, address: int, size: int) -> None:
        self._ask(_Order.UNMAP, address, size)

    def call_back(self, function: int, *arguments: int) -> None:
        self._ask(_Order.CALL_BACK, function, *arguments)

    def block_size(self, address: int) -> int:
        """The size of the block from malloc or new that begins there, or 0 if none is known to."""
        return self._ask(_Order.BLOCK_SIZE, address)

    def wait(self) -> int:
        """Its exit status, or minus the signal that ended it."""
        return self._child.wait()

    def has_called_after_fork(self) -> bool:
        """Whether a process that it forked has called CUDA, which ends them all."""
        with contextlib.suppress(BlockingIOError):
            return bool(self._lifeline.recv(1, socket.MSG_DONTWAIT))
        return False

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS gives the second for a zombie
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()

    def _end_after_exit(self) -> None:
        """What it has forked could otherwise keep the socket open."""
        self._child.wait()
        self.kill()

    def _send(self, order: _Order, *values: int) -> None:
        self._socket.sendall(_ORDER.pack(order, *values, *[0] * (4 - len(values))))

    def _ask(self, order: _Order, *values: int) -> int:
        self._send(order, *values)
        return self._result()

    def _result(self) -> int:
        if len(reply := self._incoming.read(_RESULT.size)) < _RESULT.size:
            raise BrokenPipeError("The program has ended.")
        return _RESULT.unpack(reply)[0]


@contextlib.contextmanager
def _anonymous_file() -> Iterator[int]:
    with (
        os.fdopen(os.memfd_create("kernellab"), "r+b")
        if hasattr(os, "memfd_create")
        else tempfile.TemporaryFile() as file
    ):
        yield file.fileno()
