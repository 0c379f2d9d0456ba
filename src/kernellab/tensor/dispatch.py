"""The table of kernels, and the path from an operation's name to the code that runs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any

from kernellab.errors import AnswerError, ArgumentValueError
from kernellab.tensor import answers, authorship
from kernellab.tensor.arrays import checked_device
from kernellab.tensor.dispatcher import Dispatcher, Kernel


@dataclass(frozen=True)
class LabVersion:
    """A way to run an operation on answers from the labs. It returns NotImplemented for an input beyond them."""

    exercises: tuple[str, ...]
    kernel: Kernel
    is_for: Callable[..., bool] | None = None  # where exercises share out an operation's inputs: whether these are its


_kernels: dict[tuple[str, str], Kernel] = {}
_lab_versions: dict[tuple[str, str], list[LabVersion]] = {}
_calls = 0


def register(device: str, name: str, replace: bool = False) -> Callable[[Kernel], Kernel]:
    """A decorator that makes its function, from arrays to arrays, the kernel of `name` on `device`."""

    def keep(kernel: Kernel) -> Kernel:
        if not (replace and (device, name) in _kernels):
            try:
                _filled(Dispatcher).register(device, name)(partial(_run_on, device, name))
            except ValueError as duplicate:
                raise ArgumentValueError(f"{duplicate} To use this one in its place, pass replace=True.") from None
        if replace:
            _lab_versions.pop((device, name), None)  # or an answer would still run in its place
        _kernels[device, name] = kernel
        _learners_filled.cache_clear()
        return kernel

    device = checked_device(device)
    _load_kernels()
    return keep


def lab_version(
    device: str, name: str, *exercises: str, is_for: Callable[..., bool] | None = None
) -> Callable[[Kernel], Kernel]:
    """A decorator for a LabVersion, which runs once any of its exercises has passed. The first to accept wins."""

    def keep(kernel: Kernel) -> Kernel:
        _lab_versions.setdefault((device, name), []).append(LabVersion(exercises, kernel, is_for))
        return kernel

    return keep


def select(name: str, devices: Sequence[str]) -> Kernel:
    _load_kernels()
    kind = authorship.definition("dispatcher", "autograd.dispatcher", Dispatcher)
    if kind is Dispatcher:
        return _filled(kind).select(name, devices)
    try:
        return _learners_filled(kind).select(name, devices)
    except Exception as error:
        if len(set(devices)) > 1 or (devices[0], name) not in _kernels:
            raise  # as it should
        raise authorship.blamed(["autograd.dispatcher"], error) from error


def run(device: str, name: str, *arguments: Any, **options: Any) -> Any:
    """For a kernel that is made of other operations. It takes arrays, and gives arrays."""
    return select(name, [device])(*arguments, **options)


def _fill(kind: type[Dispatcher]) -> Dispatcher:
    dispatcher = kind()
    for device, name in _kernels:
        dispatcher.register(device, name)(partial(_run_on, device, name))
    return dispatcher


_filled, _learners_filled = cache(_fill), lru_cache(maxsize=1)(_fill)


def _run_on(device: str, name: str, *arguments: Any, **options: Any) -> Any:
    global _calls
    _calls = number = _calls + 1
    passed, versions = answers.in_use(), _lab_versions.get((device, name), ())
    versions = [each for each in versions if not each.is_for or each.is_for(*arguments, **options)]
    for version in versions:
        yours = [each for each in version.exercises if each in passed]
        try:
            result = version.kernel(*arguments, **options) if yours else NotImplemented
        except (AnswerError, MemoryError):
            raise
        except Exception as error:
            raise authorship.blamed(yours, error) from error
        if result is not NotImplemented:
            authorship.credit(name, device, yours, [each for each in version.exercises if each not in passed])
            return result
    result = (kernel := _kernels[device, name])(*arguments, **options)
    if _calls == number:  # otherwise it was made of other operations, which have had the credit
        unanswered = [each for version in versions[:1] for each in version.exercises if each not in passed]
        is_ours = (getattr(kernel, "__module__", None) or "").startswith(("kernellab.", "numpy", "functools"))
        authorship.credit(name, device, [] if is_ours else ["kl.register"], unanswered)
    return result


@cache
def _load_kernels() -> None:
    """Late, since they register themselves here."""
    import kernellab.tensor.kernels  # noqa: F401
