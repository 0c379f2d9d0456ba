"""Requirements for the exercises on register tiling: a thread's accumulators must stay out of local memory."""

from kernellab.course.exercise import Requirement

_MULTIPLY_ADD = r"\b(?:fma|mma)\."
# Atomic groups, because Python before 3.11.5 matches a possessive group wrongly.
_ANYTHING_ELSE = rf"(?>(?:(?!{_MULTIPLY_ADD}|\bst\.local|\bbar(?:rier)?\.).)*)"


def _sums_in_registers(forbidden: str) -> Requirement:
    """Is met if the pattern `forbidden` occurs nowhere in the kernel's PTX."""
    return Requirement(
        "sums in registers",
        rf"(?s)\A(?!.*?{forbidden})",
        "It keeps an array in local memory, which is as slow as global memory.",
        "Registers cannot be indexed, so an array stays in them only if the compiler knows every index. Give each "
        "loop over the accumulators a constant bound and `#pragma unroll`, and do not make them volatile.",
    )


def _round_trip(multiply_adds: str) -> str:
    """A pattern for an accumulator that lives in local memory: a load, multiply-adds and a store, with no barrier.

    `multiply_adds` is a regular expression's quantifier, which says how many come between the load and the store.
    """
    return rf"\bld\.local{_ANYTHING_ELSE}(?>(?:{_MULTIPLY_ADD}{_ANYTHING_ELSE}){multiply_adds})st\.local"


# printf only stores to local memory.
NO_LOCAL_ARRAY = _sums_in_registers(r"\bld\.local")
# Where a long epilogue is not unrolled, the sums pass through local memory once, at the end, which costs little.
SUMS_IN_REGISTERS = _sums_in_registers(_round_trip("+"))
# The compiler may also leave a loop of whole 3 × 3 windows for the assembler, which unrolls it and removes the array.
WINDOW_SUMS_IN_REGISTERS = _sums_in_registers(_round_trip("{1,8}"))
