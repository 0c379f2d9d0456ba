"""Integer arithmetic. NumPy wraps around on overflow, as a GPU does."""

import operator
from collections.abc import Callable

import numpy as np

from kernellab.sim.instructions.table import Operation, decodes, plain, typed
from kernellab.sim.ptx import DTYPES, Immediate, Instruction, Register, Value
from kernellab.sim.threads import Threads

_INTEGER_TYPES = ("s16", "s32", "s64", "u16", "u32", "u64")
_CARRY = Register("carry_pred", "pred")


def _divide(a: Value, b: Value) -> Value:
    return (a - np.fmod(a, b)) // b  # C rounds towards zero, and Python down


# These give the same bits for either signedness, so they skip the conversion from the register's unsigned type.
_SIGNLESS: dict[str, Callable[..., Value]] = {"add": operator.add, "sub": operator.sub, "neg": operator.neg}
_SIGNED: dict[str, Callable[..., Value]] = {
    "div": _divide,
    "rem": np.fmod,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
}


@decodes(*_SIGNLESS, *_SIGNED)
def arithmetic(instruction: Instruction) -> Operation | None:
    kind = instruction.choice(*_INTEGER_TYPES)
    if instruction.opcode in ("min", "max") and set(instruction.modifiers) == {"relu", "s32"}:
        return plain(instruction, lambda a, b: np.maximum(_SIGNED[instruction.opcode](a, b), 0), "s32", steps=4)
    if kind is None or len(instruction.modifiers) > 1:
        return None
    if instruction.opcode in _SIGNLESS:
        return plain(instruction, _SIGNLESS[instruction.opcode], "u" + kind[1:])
    if instruction.opcode in ("div", "rem") and not (isinstance(by := instruction.operands[2], Immediate) and by.value):
        return plain(
            instruction, _tainting_zero_divisors(instruction), kind, steps=4, takes_threads=True, is_taint_source=True
        )
    return plain(instruction, _SIGNED[instruction.opcode], kind, steps=3)


def _tainting_zero_divisors(instruction: Instruction) -> Callable[..., Value]:
    """The result for a divisor of 0 is unspecified. It is a fault only if it is used: `b ? a / b : 0` may divide."""
    function = _SIGNED[instruction.opcode]
    # The compiler divides by a loop's step, to count the iterations.
    action = "divides an integer by 0, or starts a loop with a step of 0"
    if instruction.opcode == "rem":
        action = "takes an integer's remainder by 0"

    def run(threads: Threads, a: Value, b: Value) -> Value:
        if not b.all() and (initcheck := threads.memory.initcheck):
            origins = initcheck.tag(run, ("division-by-zero", instruction.line, lambda _: action), threads, 0)
            initcheck.incoming.append((threads, [origins * (b == 0)]))
        return function(a, b)

    return run


@decodes("mul", "mad", "mul24", "mad24")
def multiply(instruction: Instruction) -> Operation | None:
    kind, half = instruction.choice(*_INTEGER_TYPES), instruction.choice("lo", "hi", "wide")
    narrow_operands = instruction.opcode.endswith("24")
    if kind is None or half is None or len(instruction.modifiers) > 2 or (narrow_operands and half != "lo"):
        return None
    if half == "lo" and not narrow_operands:
        kind = "u" + kind[1:]
    result = kind[0] + str(2 * int(kind[1:])) if half == "wide" else kind
    product = (lambda a, b: (a << 8 >> 8) * (b << 8 >> 8)) if narrow_operands else _product(kind, half)
    function = product if instruction.opcode.startswith("mul") else lambda a, b, c: product(a, b) + c
    return plain(instruction, function, result, kind, kind, result, steps=2)


def _product(kind: str, half: str) -> Callable[[Value, Value], Value]:
    if half == "lo":
        return operator.mul
    bits = int(kind[1:])
    if bits == 64:
        return _signed_high64 if kind == "s64" else _high64
    double = DTYPES[f"{kind[0]}{2 * bits}"]
    if half == "wide":
        return lambda a, b: a.astype(double) * b
    return lambda a, b: (a.astype(double) * b >> bits).astype(DTYPES[kind])


def _high64(a: Value, b: Value) -> Value:
    a_low, a_high, b_low, b_high = a & 0xFFFFFFFF, a >> 32, b & 0xFFFFFFFF, b >> 32
    middle = a_high * b_low + (a_low * b_low >> 32)
    return a_high * b_high + (middle >> 32) + (a_low * b_high + (middle & 0xFFFFFFFF) >> 32)


def _signed_high64(a: Value, b: Value) -> Value:
    return _high64(a.view(np.uint64), b.view(np.uint64)).view(np.int64) - (a >> 63 & b) - (b >> 63 & a)


@decodes("add", "addc", "sub", "subc", "mad", "madc")
def with_carry(instruction: Instruction) -> Operation | None:
    """The steps of multi-word arithmetic, which the maths library uses to reduce a large angle."""
    kind, takes_carry = instruction.choice("u32", "u64"), instruction.opcode.endswith("c")
    if kind is None or not (takes_carry or instruction.has("cc")):
        return None
    product = _product(kind, instruction.choice("lo", "hi") or "lo")

    def step(*values: Value) -> tuple[Value, Value]:
        terms = values[: len(values) - takes_carry]
        carry: Value = values[-1] if takes_carry else np.False_
        a, b = (product(terms[0], terms[1]), terms[2]) if len(terms) == 3 else terms
        if instruction.opcode.startswith("sub"):
            return a - b - carry, (a < b) | ((a == b) & carry)
        total = a + b + carry
        return total, (total < a) | ((total == a) & carry)

    result, *sources = instruction.operands
    carry_out = _CARRY if instruction.has("cc") else Register("unused_pred", "pred")
    inputs = typed(sources, kind)
    if takes_carry:
        inputs += typed([_CARRY], "pred")
    return Operation(step, typed([result, carry_out], kind, "pred"), inputs, steps=8)


@decodes("sad")
def add_difference(instruction: Instruction) -> Operation:
    def add(a: Value, b: Value, total: Value) -> Value:
        return total + (np.maximum(a, b) - np.minimum(a, b))

    return plain(instruction, add, instruction.types[0], steps=4)


@decodes("vabsdiff4")
def byte_differences(instruction: Instruction) -> Operation | None:
    """The one instruction on packed bytes that hardware still has. With `add`, it sums the four differences."""
    if set(instruction.modifiers) - {"u32", "s32", "add"}:
        return None

    def differences(a: Value, b: Value, total: Value) -> Value:
        bytes_of = [[(word << 24 - 8 * i >> 24).view(np.int32) for i in range(4)] for word in (a, b)]
        each = [abs(x - y).view(np.uint32) for x, y in zip(*bytes_of, strict=True)]
        return (
            total + sum(each) if instruction.has("add") else sum((part & 0xFF) << 8 * i for i, part in enumerate(each))
        )

    return plain(instruction, differences, "u32", *instruction.types[1:], "u32", steps=40)


@decodes("dp2a", "dp4a")
def dot_product(instruction: Instruction) -> Operation:
    """The compiler makes these from ordinary sums of bytes times constants."""
    a_kind, b_kind = instruction.types
    terms = int(instruction.opcode[2])
    first_byte = 2 if instruction.has("hi") else 0

    def part(value: Value, bits: int, place: int) -> Value:
        return (value << 32 - bits * (place + 1) >> 32 - bits).view(np.uint32)

    def dot(a: Value, b: Value, total: Value) -> Value:
        return total + sum(part(a, 32 // terms, i) * part(b, 8, first_byte + i) for i in range(terms))

    return plain(instruction, dot, "u32", a_kind, b_kind, "u32", steps=8 * terms)
