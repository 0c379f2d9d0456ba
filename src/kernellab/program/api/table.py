"""The table of the runtime's functions. Their annotations give the C types, from which the program's stubs are made."""

import inspect
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

# Each has its layout in the codes of Python's struct module. A plain int is C's int.
Pointer = Annotated[int, "Q"]
Size = Annotated[int, "Q"]
Handle = Annotated[int, "Q"]
Float = Annotated[float, "f"]
Double = Annotated[float, "d"]
Dim3 = Annotated[tuple[int, int, int], "3I"]
Extent = Annotated[tuple[int, int, int], "3Q"]  # bytes, rows and slices
PitchedPointer = Annotated[tuple[int, int, int, int], "4Q"]  # the address, the pitch, bytes and rows

Body = TypeVar("Body", bound=Callable[..., int | None])
_C_TYPES = {"i": "int", "I": "unsigned", "Q": "unsigned long long", "f": "float", "d": "double"}


@dataclass(frozen=True)
class Function:
    name: str
    body: Callable[..., int | None]  # takes the context first, and gives None for success
    layouts: tuple[str, ...]
    is_plain: bool  # it neither fails with the sticky error, nor sets the last error

    @property
    def is_of_driver(self) -> bool:
        return bool(re.match("cu[A-Z]", self.name))

    def arguments(self, packed: bytes) -> list[Any]:
        values, start = [], 0
        for layout in self.layouts:
            fields = struct.unpack_from(f"={layout}", packed, start)
            values.append(fields if len(fields) > 1 else fields[0])
            start += struct.calcsize(f"={layout}")
        return values

    def stub(self, number: int, linkage: str = "STUB") -> str:
        """C++ that passes a call on. It is weak, since a program may define a function of the same name."""
        types = [_C_TYPES.get(each) or f"Fields<{_C_TYPES[each[1]]}, {each[0]}>" for each in self.layouts]
        parameters = ", ".join(f"{kind} a{i}" for i, kind in enumerate(types))
        arguments = "".join(f", a{i}" for i in range(len(types)))
        return f"{linkage} {self.name}({parameters}) {{ return pass_on({number}{arguments}); }}"


FUNCTIONS: list[Function] = []


def api(*names: str, is_plain: bool = False) -> Callable[[Body], Body]:
    """Adds a function under these names. C lets it leave out the last parameters of any of them."""

    def add(body: Body) -> Body:
        annotations = [each.annotation for each in inspect.signature(body).parameters.values()][1:]
        layouts = tuple("i" if each is int else each.__metadata__[0] for each in annotations)
        FUNCTIONS.extend(Function(name, body, layouts, is_plain) for name in names)
        return body

    return add
