"""Every operation: its gradient against finite differences on cpu, and cuda and the 16-bit types against that."""

import ml_dtypes
import numpy as np
import pytest

import kernellab as kl
from kernellab import functional as F
from kernellab.course import catalog

BF16 = ml_dtypes.bfloat16
SOLVED = {each.id: each.solution for topic in catalog.topics() for each in catalog.exercises_of(topic)}
IDS = np.array([[2, 0, 2], [4, 2, 1]])


def positive(x):
    return x * x + 0.5


def norm_times_total(x, residual, weight, bias):
    out, total = F.residual_layer_norm(x, residual, weight, bias)
    return out * total


# A function of tensors, and their shapes.
CASES = {
    "neg": (F.neg, (3, 5)),
    "add": (F.add, (3, 1, 5), (4, 1)),
    "add a bias": (F.add, (33, 5), (5,)),
    "add to itself": (lambda x: x + x, (3,)),
    "sub": (F.sub, (), (2, 3)),
    "mul": (F.mul, (2, 1), (1, 3)),
    "div": (lambda a, b: a / positive(b), (2, 3), (3,)),
    "numbers": (lambda x: 1 - 2 / positive(3 * x - 1) / 4, (7,)),
    "pow": (lambda x: x**3 + positive(x) ** -0.5 + x**0, (7,)),
    "exp": (F.exp, (2, 3)),
    "log": (lambda x: F.log(positive(x)), (2, 3)),
    "sqrt": (lambda x: F.sqrt(positive(x)), (2, 3)),
    "tanh": (F.tanh, (2, 3)),
    "sigmoid": (F.sigmoid, ()),
    "relu": (F.relu, (33,)),
    "gelu": (F.gelu, (33,)),
    "gelu's tanh form": (lambda x: F.gelu(x, "tanh"), (33,)),
    "sum": (F.sum, (3, 11)),
    "sum of some dimensions": (lambda x: x.sum((0, -1)), (2, 3, 4)),
    "sum down many rows": (lambda x: x.sum(0, keepdim=True), (131, 2)),
    "sum of a number": (lambda x: x.sum(-1), ()),
    "mean": (lambda x: x.mean(1), (2, 3, 4)),
    "matmul": (F.matmul, (3, 5), (5, 2)),
    "matmul of vectors": (F.matmul, (5,), (5,)),
    "matmul by a vector": (F.matmul, (2, 3, 5), (5,)),
    "matmul of a vector": (F.matmul, (5,), (2, 5, 3)),
    "matmul of a batch": (F.matmul, (2, 3, 5), (2, 5, 2)),
    "matmul by one matrix": (F.matmul, (2, 3, 5), (5, 2)),
    "matmul with broadcasting": (F.matmul, (2, 1, 3, 2), (3, 2, 2)),
    "matmul of views": (lambda a, b: a.T[1:] @ b[::2], (3, 4), (5, 2)),
    "matmul by a constant": (lambda a: a @ kl.Tensor(IDS, a.device, dtype=a.dtype), (3, 2)),
    "matmul of a constant": (lambda a: kl.Tensor(IDS, a.device, dtype=a.dtype) @ a, (3, 2)),
    "linear": (F.linear, (2, 3, 5), (5, 4), (4,)),
    "linear with gelu": (lambda *each: F.linear(*each, gelu=True), (3, 5), (5, 8), (8,)),
    "linear of a vector": (lambda x, w: F.linear(x, w, gelu=True), (5,), (5, 3)),
    "embedding": (lambda table: F.embedding(IDS, table), (5, 3)),
    "attention": (F.attention, (1, 2, 3, 4), (1, 2, 5, 4), (1, 2, 5, 2)),
    "causal attention": (lambda *qkv: F.attention(*qkv, causal=True, scale=0.7), (3, 4), (3, 4), (3, 2)),
    "self_attention": (lambda qkv: F.self_attention(qkv, 2, causal=True), (2, 3, 12)),
    "cross_entropy": (lambda x: 3 * F.cross_entropy(x, IDS), (2, 3, 5)),
    "linear_cross_entropy": (lambda x, table: 3 * F.linear_cross_entropy(x, table, IDS), (2, 3, 8), (5, 8)),
    "mse_loss": (F.mse_loss, (2, 3), (2, 3)),
    "softmax": (F.softmax, (2, 33)),
    "softmax along a middle axis": (lambda x: x.softmax(-2), (2, 5, 3)),
    "softmax down columns": (lambda x: x.softmax(0), (3, 2)),
    "layer_norm": (F.layer_norm, (2, 3, 7), (7,), (7,)),
    "layer_norm of a view": (lambda x: F.layer_norm(x.T), (7, 2)),
    "residual_layer_norm": (norm_times_total, (3, 8), (3, 8), (8,), (8,)),
    "residual_layer_norm's norm alone": (lambda *each: F.residual_layer_norm(*each)[0], (3, 7), (3, 7)),
    "residual_layer_norm's sum alone": (lambda *each: F.residual_layer_norm(*each)[1], (3, 7), (3, 7)),
    "rms_norm": (F.rms_norm, (3, 7), (7,)),
    "residual_rms_norm": (lambda *each: F.mul(*F.residual_rms_norm(*each)), (2, 3, 8), (2, 3, 8), (8,)),
    "residual_rms_norm's norm alone": (lambda *each: F.residual_rms_norm(*each)[0], (7,), (7,), (7,)),
    "residual_rms_norm's sum alone": (lambda x, y, w: F.residual_rms_norm(x, y, w)[1] * w, (3, 7), (3, 7), (7,)),
    "silu": (F.silu, (33,)),
    "swiglu": (F.swiglu, (2, 3, 16)),
    "swiglu of a view": (lambda x: F.swiglu(x.T), (6, 2)),
    "rope": (lambda x: F.rope(x[:, :, 1:], 7 * IDS, 0.5 ** np.arange(8)), (2, 3, 3, 16)),
    "rope of a view": (lambda x: F.rope(x.transpose(1, 2), [0, 5], [1, 0.1, 0.01]), (2, 3, 2, 6)),
    "cat": (lambda a, b: F.cat([a, b.T, a], -1), (2, 3), (4, 2)),
    "reshape": (lambda x: x.T.reshape(-1, 3), (3, 4)),
    "flatten": (lambda x: x.flatten(-3, -2), (2, 3, 4)),
    "squeeze and unsqueeze": (lambda x: x.squeeze().unsqueeze(-1), (2, 1, 3)),
    "permute": (lambda x: x.permute(2, 0, 1), (2, 3, 4)),
    "transpose": (lambda x: x.transpose(0, -1).contiguous(), (2, 3, 4)),
    "expand": (lambda x: x.expand(2, -1, 4), (3, 1)),
    "index": (lambda x: x[1, None, ..., ::-2].exp(), (2, 3, 5)),
    "index of one element": (lambda x: x[1] * x[-1], (4,)),
    "split": (lambda x: (parts := x.split(2, dim=1))[0] * parts[2], (3, 5)),
    "clone and to": (lambda x: x.clone().to("cpu"), (2, 3)),
    "conv2d": (lambda *each: F.conv2d(*each, padding=1), (2, 2, 3, 4), (3, 2, 3, 3), (3,)),
    "conv2d with settings": (lambda x, w: F.conv2d(x, w, None, (2, 3), (0, 2), (2, 1), 2), (1, 4, 6, 5), (2, 2, 2, 2)),
    "max_pool2d": (F.max_pool2d, (1, 2, 5, 4)),
    "upsample": (lambda x: F.upsample(x.transpose(-1, -2)), (1, 2, 3, 2)),
    "prelu": (F.prelu, (2, 3, 4), (3,)),
    "prelu with one slope": (F.prelu, (5,), (1,)),
    "batch_norm": (lambda x, m, v, *rest: F.batch_norm(x, m, positive(v), *rest), (2, 3, 4), *[(3,)] * 4),
    "batch_norm with no gamma": (lambda x, m, v: F.batch_norm(x, m, positive(v)), (4, 2), (2,), (2,)),
}
EMPTY = {
    "add": (F.add, (0, 3), (3,)),
    "pointwise": (lambda x: -(x.exp().relu().gelu().sigmoid() ** 2), (2, 0)),
    "sum": (lambda x: x.sum(0) + x.sum(), (0, 3)),
    "matmul of no rows": (F.matmul, (0, 3), (3, 2)),
    "matmul with no terms": (F.matmul, (2, 0), (0, 3)),
    "matmul of no matrices": (F.matmul, (0, 2, 3), (0, 3, 2)),
    "linear": (lambda *each: F.linear(*each, gelu=True), (0, 3), (3, 2), (2,)),
    "embedding": (lambda table: F.embedding([], table), (3, 2)),
    "attention with no queries": (F.attention, (0, 4), (3, 4), (3, 2)),
    "attention with no keys": (F.attention, (2, 4), (0, 4), (0, 2)),
    "self_attention": (lambda qkv: F.self_attention(qkv, 2), (2, 0, 12)),
    "Llama's layers": (lambda x, w: F.swiglu(F.rope(F.residual_rms_norm(x, x, w)[0], [], [1])), (2, 0, 3, 2), (2,)),
    "cat": (lambda a, b: F.cat([a, b]), (0, 3), (0, 3)),
    "softmax down no rows": (lambda x: x.softmax(0), (0, 3)),
    "softmax of no rows": (F.softmax, (0, 3)),
    "softmax of no columns": (F.softmax, (3, 0)),
    "norms": (lambda x, w, b: norm_times_total(x, F.rms_norm(F.layer_norm(x, w, b)), w, b), (0, 3), (3,), (3,)),
    "views": (lambda x: x[3:].T.flatten().split(2)[0], (3, 2)),
    "conv2d": (F.conv2d, (0, 2, 3, 3), (2, 2, 2, 2), (2,)),
    "images": (lambda x, s: F.batch_norm(F.prelu(F.upsample(F.max_pool2d(x)), s), s, positive(s)), (0, 2, 2, 2), (2,)),
    "max_pool2d of one row": (F.max_pool2d, (1, 4)),
}
ALL = CASES | {f"empty {name}": case for name, case in EMPTY.items()}
# One for each kernel that has a 16-bit instance. The others are made of these.
NARROW = ["add", "div", "pow", "relu", "gelu", "mean", "sum", "matmul", "linear with gelu", "embedding", "index"]
NARROW += ["split", "self_attention", "cross_entropy", "linear_cross_entropy", "softmax", "residual_layer_norm"]
NARROW += ["rms_norm", "conv2d", "max_pool2d", "upsample", "prelu", "batch_norm", "empty linear"]


def inputs_for(shapes, dtype=np.float32, seed=0):
    """In float64, with values that `dtype` holds exactly."""
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape).astype(dtype).astype(float) for shape in shapes]


def weights_for(out):
    return np.random.default_rng(1).integers(1, 5, out.shape) / 4


def both_passes(function, arrays, device="cpu", dtype=np.float64):
    """The output, and each input's gradient."""
    tensors = [kl.Tensor(each, device, requires_grad=True, dtype=dtype) for each in arrays]
    out = function(*tensors)
    out.backward(weights_for(out))
    for tensor, array in zip(tensors, arrays, strict=True):
        np.testing.assert_array_equal(tensor.numpy().astype(float), array)
        assert (tensor.grad.shape, tensor.grad.dtype, tensor.grad.device) == (tensor.shape, dtype, device)
    return [each.numpy().astype(float) for each in (out, *(tensor.grad for tensor in tensors))]


def assert_matches_finite_differences(function, arrays, step=1e-6):
    def loss():
        out = function(*map(kl.Tensor, arrays)).numpy()
        return (out * weights_for(out)).sum()

    for array, gradient in zip(arrays, both_passes(function, arrays)[1:], strict=True):
        slopes = np.zeros(array.shape)
        for where in np.ndindex(array.shape):
            was, array[where] = array[where], array[where] + step
            above, array[where] = loss(), was - step
            slopes[where], array[where] = (above - loss()) / (2 * step), was
        np.testing.assert_allclose(gradient, slopes, 1e-6, 1e-6)


def assert_matches_float64(function, arrays, device, dtype, roundings):
    for got, expected in zip(both_passes(function, arrays, device, dtype), both_passes(function, arrays), strict=True):
        allowed = roundings * float(ml_dtypes.finfo(dtype).eps) * np.abs(expected).max(initial=0.1)
        np.testing.assert_allclose(got, expected, 0, allowed, equal_nan=False)


@pytest.mark.parametrize("name", ALL)
def test_the_gradient_matches_finite_differences(name):
    function, *shapes = ALL[name]
    assert_matches_finite_differences(function, [np.asarray(each) for each in inputs_for(shapes)])


@pytest.mark.parametrize("name", ALL)
def test_float32_matches_float64(name, device):
    function, *shapes = ALL[name]
    assert_matches_float64(function, inputs_for(shapes), device, np.float32, roundings=30)


@pytest.mark.parametrize(
    ("name", "dtype"), [(name, BF16) for name in NARROW] + [(name, np.float16) for name in NARROW[:8]]
)
def test_sixteen_bits_match_float64(name, dtype, device):
    function, *shapes = ALL[name]
    assert_matches_float64(function, inputs_for(shapes, dtype), device, dtype, roundings=4)


@pytest.mark.parametrize("name", ALL)
def test_the_labs_solutions_give_the_same_in_place_of_the_courses_code(name, device):
    function, *shapes = ALL[name]
    expected = both_passes(function, arrays := inputs_for(shapes))
    with kl.using_answers(SOLVED):
        results = both_passes(function, arrays, device, np.float32)
    for got, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(got, wanted, 0, 1e-5 * np.abs(wanted).max(initial=0.1), equal_nan=False)


def test_every_operation_has_a_case():
    named = " ".join(CASES).split()
    assert set(F.__all__) - set(named) == {"argmax", "contiguous"}  # one has no gradient, and one is in transpose's


def test_the_values_are_the_usual_ones(rng):
    x, t = (x := rng.standard_normal((2, 3, 4, 4))), kl.Tensor(x)
    squares = x.reshape(2, 3, 2, 2, 2, 2)
    pairs = [
        (t.mean((0, 2), keepdim=True), x.mean((0, 2), keepdims=True)),
        (2 / t - t**2, 2 / x - x**2),
        (t.softmax(1), np.exp(x) / np.exp(x).sum(1, keepdims=True)),
        (F.rms_norm(t, eps=0.5), x / np.sqrt((x**2).mean(-1, keepdims=True) + 0.5)),
        (F.layer_norm(t, eps=0), (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)),
        (F.max_pool2d(t), squares.max((3, 5))),
        (F.upsample(t), np.kron(x, np.ones((2, 2)))),
        (F.conv2d(t, kl.Tensor(np.ones((3, 1, 2, 2))), stride=2, groups=3), squares.sum((3, 5))),
        (F.cross_entropy(t[0, 0], [3, 2, 1, 0]), np.mean(np.log(np.exp(x[0, 0]).sum(1)) - np.diag(x[0, 0, :, ::-1]))),
        (F.attention(t, t, t, scale=0), np.broadcast_to(x.mean(2, keepdims=True), x.shape)),
    ]
    for got, expected in pairs:
        np.testing.assert_allclose(got.numpy(), expected, 1e-10, strict=True)


def test_a_tie_in_pooling_is_counted_once(device):
    x = kl.Tensor(np.ones((2, 2), np.float32), device, requires_grad=True)
    F.max_pool2d(x).backward()
    assert x.grad.tolist() == [[1, 0], [0, 0]]


STEPS = [
    lambda a, b: a + b,
    lambda a, b: a - b[1],
    lambda a, b: (a * b).tanh(),
    lambda a, b: a / positive(b),
    lambda a, b: a @ b.T / 3,
    lambda a, b: -a.T,
    lambda a, b: a.softmax(0) + b.mean(1, keepdim=True),
    lambda a, b: a.split([1, 2])[0] * b.sigmoid(),
    lambda a, b: F.residual_layer_norm(a, b, eps=1.0)[0] + a.flatten()[::3],
    lambda a, b: b.sum().expand(3, 3) / 9,
]


def random_graph(seed):
    """Each step takes any two earlier values, so that some are used many times and some never."""

    def function(*leaves):
        rng, values = np.random.default_rng(seed), list(leaves)
        for _ in range(14):
            a, b = (values[max(len(values) - back, 0)] for back in rng.integers(1, 7, 2))
            values.append(STEPS[rng.integers(len(STEPS))](a, b))
        return values[-1] + values[-2] * leaves[0] * leaves[1]

    return function


@pytest.mark.parametrize("seed", range(25))
def test_a_random_graph_matches_finite_differences(seed):
    assert_matches_finite_differences(random_graph(seed), inputs_for([(3, 3)] * 2, seed=seed))


@pytest.mark.parametrize("seed", range(5))
def test_a_random_graph_is_the_same_on_cuda(seed):
    assert_matches_float64(random_graph(seed), inputs_for([(3, 3)] * 2, seed=seed), "cuda", np.float32, roundings=100)
