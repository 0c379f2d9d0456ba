"""The PyTorch baselines (peers) for a workload: eager and compiled, each also replayed as a CUDA graph."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from kernellab.ops.operands import DTYPES
from kernellab.runtime.arguments import Array
from kernellab.runtime.device import array_module

Launch = Callable[[], Any]

_BACKENDS = {
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "math": SDPBackend.MATH,
}
_TENSOR_TYPES = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16, "int32": torch.int32}


def version() -> str:
    return torch.__version__


def as_tensor(array: Array) -> torch.Tensor:
    return torch.from_dlpack(array.view(np.uint8)).view(_TENSOR_TYPES[array.dtype.name])


def peak_bytes(work: Callable[[], object]) -> int:
    """The most that the tensors made during `work` hold at any one time."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    work()
    return torch.cuda.max_memory_allocated() - before


def as_array(tensor: torch.Tensor, dtype: np.dtype) -> Array:
    return array_module().from_dlpack(tensor.detach().contiguous().view(torch.uint8)).view(dtype)


def as_arrays(result: torch.Tensor | Sequence[torch.Tensor]) -> tuple[Array, ...]:
    dtypes = {_TENSOR_TYPES[dtype.name]: dtype for dtype in DTYPES.values()}
    return tuple(
        as_array(each, dtypes[each.dtype]) for each in ([result] if isinstance(result, torch.Tensor) else result)
    )


def variants(
    peer: Callable[..., Any], inputs: Sequence[Array], compiled: bool = True
) -> Iterator[tuple[str, Callable[[], torch.Tensor]]]:
    """Both libraries use CUDA's default stream, so the same events time either."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    tensors = [as_tensor(array) for array in inputs]

    def eager(*arguments: torch.Tensor) -> torch.Tensor:
        return peer(torch, *arguments)

    ways: dict[str, Callable[..., torch.Tensor]] = {"torch/eager": eager}
    if compiled:
        torch.compiler.reset()
        ways["torch/compile"] = torch.compile(eager, dynamic=False)
    for name, function in ways.items():
        function(*tensors)  # neither Inductor nor cuBLAS can set itself up while a graph is being captured
        yield from direct_and_as_graph(name, function, tensors)
    torch.cuda.empty_cache()


def direct_and_as_graph(
    name: str, function: Callable[..., torch.Tensor], tensors: list[torch.Tensor]
) -> Iterator[tuple[str, Callable[[], torch.Tensor]]]:
    yield name, lambda: function(*tensors)
    yield f"{name}+graph", _as_graph(lambda: function(*tensors))


def _as_graph(launch: Callable[[], Any], stream: Any = None) -> Callable[[], Any]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        result = launch()

    def replay(_: Any = launch) -> torch.Tensor:  # the graph reads the tensors that `launch` holds
        graph.replay()
        return result

    return replay


def attention_variants(
    name: str, backend: str, inputs: Sequence[Array], causal: bool, dout: Array | None = None
) -> Iterator[tuple[str, Callable[[], Any]]]:
    """One kernel behind `scaled_dot_product_attention`, if it takes these inputs. Given `dout`, its backward pass."""
    torch.backends.cuda.matmul.allow_tf32 = False
    grouped = inputs[0].shape[1] != inputs[1].shape[1]

    def forward(*tensors: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.scaled_dot_product_attention(*tensors, is_causal=causal, enable_gqa=grouped)

    def ready_to_launch() -> Callable[[], Any]:
        tensors = [as_tensor(each).requires_grad_(dout is not None) for each in inputs]
        out = forward(*tensors)
        if dout is None:
            return lambda: forward(*tensors)
        gradient = as_tensor(dout)
        return lambda: torch.autograd.grad(out, tensors, gradient, retain_graph=True)

    yield from on_backend(name, backend, ready_to_launch)


def on_backend(name: str, backend: str, prepare: Callable[[], Launch]) -> Iterator[tuple[str, Launch]]:
    """As `prepared`, on one kernel behind `scaled_dot_product_attention`. It yields nothing if that kernel declines."""
    chosen = partial(sdpa_kernel, _BACKENDS[backend])

    def on_that_kernel() -> Launch:
        with chosen():
            launch = prepare()

        def run() -> Any:
            with chosen():
                return launch()

        return run

    try:
        on_that_kernel()()
    except RuntimeError:  # not for this type, or not on this GPU
        return
    yield from prepared(name, on_that_kernel)


def prepared(name: str, prepare: Callable[[], Launch]) -> Iterator[tuple[str, Launch]]:
    """The launch that `prepare` makes, directly and as a graph."""
    yield name, prepare()
    # A backward pass runs on its forward pass's stream, so that must be the one that is captured.
    (stream := torch.cuda.Stream()).wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        (captured := prepare())()
    yield f"{name}+graph", _as_graph(captured, stream)


def at_their_best() -> None:
    """cuDNN tries all its algorithms on each shape, and nothing may use TF32."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True


def sliding_window_variants(
    name: str, inputs: Sequence[Array], window: int
) -> Iterator[tuple[str, Callable[[], torch.Tensor]]]:
    """Compiled `flex_attention` under a causal window. Its block mask is made beforehand, and is not timed."""
    tensors = [as_tensor(each) for each in inputs]
    tokens = tensors[0].shape[2]

    def sees(_sequence: Any, _head: Any, query: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
        return (key <= query) & (query - key < window)

    blocks = create_block_mask(sees, None, None, tokens, tokens, device=tensors[0].device)
    torch.compiler.reset()
    compiled = torch.compile(flex_attention, dynamic=False)
    compiled(*tensors, block_mask=blocks)  # it cannot compile while a graph is being captured
    yield from direct_and_as_graph(name, lambda *qkv: compiled(*qkv, block_mask=blocks), tensors)
