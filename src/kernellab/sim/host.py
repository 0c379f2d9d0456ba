"""What a launch needs from the program that makes it."""

from collections.abc import Mapping, Sequence

from kernellab.sim.access import Region
from kernellab.sim.texture import Texture
from kernellab.sim.threads import Threads


class Host:
    """This one serves Python, whose arrays the simulator finds by their addresses. A whole program has its own."""

    most_prints = 1024  # for a launch; a GPU's buffer overflows too
    textures: Mapping[int, Texture] | None = None  # by handle, if it can make any

    def print(self, text: str) -> None:
        print(text.encode(errors="surrogateescape").decode(errors="replace"), end="")

    def region_at(self, address: int) -> Region | None:
        """The allocation at or near an address below PROGRAM_END."""
        return None

    def serve(self, function: str, threads: Threads, slots: Sequence[int], line: int) -> bool:
        """Runs a function that the PTX lacks, or gives False. `slots` has its result's address, and its arguments'."""
        return False

    def describe(self, address: int) -> str:
        """Completes "The thread reads ...", for an address in no region."""
        return "a null pointer" if address < 2**20 else f"the address {address:#x}, which is in no array"
