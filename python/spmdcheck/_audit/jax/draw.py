"""What an op draws its call with. A call is Python source, made from names and numbers alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from ... import _core
from ..operand import Shape
from .values import Array, Domain, Starts

_T = TypeVar("_T")
_FIRST_DIM_SECTION = 2
LAST_SECTION = 20


class Draw:
    """Collects the inputs, and the traits of the call: words for the features that it uses."""

    def __init__(self, choices: _core.Choices, dtype: str, unit: int = 1, is_tiny: bool = False) -> None:
        self._choices = choices
        self._unit = unit
        self._is_tiny = is_tiny
        self.dtype = dtype
        self.arrays: list[Array] = []
        self.traits: set[str] = set()

    def among(self, *values: _T) -> _T:
        """The first is the simplest."""
        return values[self._choices.option(len(values))]

    def between(self, least: int, most: int) -> int:
        return least + self._choices.option(most - least + 1)

    def flag(self) -> bool:
        return self.among(False, True)

    def size(self, most: int = 12) -> int:
        """A multiple of the unit. In a tiny case, most devices hold one element of a dim or none."""
        size = self.between(1, most)
        size = (size - 1) % 3 + 1 if self._is_tiny else size
        return -(-size // self._unit) * self._unit

    def dims(self, least: int = 1, most: int = 3) -> Iterator[int]:
        """For each dim, its number. Any dim can be shrunk away with no change to what the others draw."""
        present = [slot < least or self.among(False, True, slot == least) for slot in range(most)]
        # The one that must stay can be any.
        first = self.between(0, most - 1)
        slots = sorted((first + slot) % most for slot in range(most) if present[slot])
        for dim, slot in enumerate(slots):
            self._choices.section(_FIRST_DIM_SECTION + slot)
            yield dim
        self._choices.section(LAST_SECTION)

    def shape(self, least: int = 1, most: int = 3) -> Shape:
        return tuple(self.size() for _ in self.dims(least, most))

    def dim_of(self, shape: Shape) -> int:
        return self.between(0, len(shape) - 1)

    def some_dims(self, shape: Shape) -> Shape:
        """At least one."""
        first = self.dim_of(shape)
        return tuple(dim for dim in range(len(shape)) if self.among(False, False, True) or dim == first)

    def note(self, **traits: object) -> None:
        self.traits |= {name.replace("_", "-") for name, holds in traits.items() if holds}

    def array(self, name: str, shape: Shape | list[int], domain: Domain | Starts = "small") -> str:
        # Constant starts are as wide as the floats, and JAX wants all starts alike.
        index = "int64" if self.dtype == "float64" else "int32"
        dtype = index if isinstance(domain, Starts) else "bool" if domain == "bool" else self.dtype
        self.arrays.append(Array(name, tuple(shape), dtype, domain=domain))
        return name

    def number(self, value: int) -> str:
        return repr(value if self.dtype == "int32" else float(value))


EXACT = ("float32", "float32", "float32", "float32", "int32", "float64")
FLOATS = ("float32", "float32", "float32", "float64")
ROUNDED = ("float64",)
"""For an op whose results are not exact, so that rounding stays far below the tolerance."""
INTEGERS = ("int32",)


@dataclass(frozen=True)
class Op:
    draw: Callable[[Draw], str]
    effort: float
    """Its part of the cases or the time that the most intricate ops get."""
    dtypes: tuple[str, ...] = EXACT
    has_gradient: bool = True
    takes_out_sharding: bool = False
    gathers_uneven: bool = True
    """Whether an uneven output is gathered. One op leaves it to JAX, whose faults there would show in every op."""
