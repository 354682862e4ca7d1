"""A program's arrays: their types, their contents, and how they lie in memory."""

from dataclasses import dataclass

import numpy as np

from grow.reals import Real

NUMPY_TYPES = {
    "bool": "u1",
    "bf16": "u2",
    **{f"{kind}{8 * size}": f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": f"f{size}" for size in (2, 4, 8)},
}
UNREAD, UNWRITTEN = 0xFF, 0xC7  # The first is NaN in every float. The second is not, so a missing NaN shows.


@dataclass(frozen=True)
class Dim:
    text: str
    size: int

    def plus(self, number):
        return Dim(f"{self.text} + {number}", self.size + number)


def fixed(size):
    return Dim(str(size), size)


def encode(values, type):
    if type == "bf16":
        return (np.asarray(values, "f4").view("u4") >> 16).astype("u2")
    return np.asarray(values).astype(NUMPY_TYPES[type])


def decode(data, type):
    values = np.frombuffer(data, NUMPY_TYPES[type])
    return (values.astype("u4") << 16).view("f4") if type == "bf16" else values


@dataclass(eq=False)
class Array:
    name: str
    type: str
    dims: tuple
    access: str  # "", "out", "inout" or "scratch".
    fill: object = None  # From a NumPy generator and a shape to the first contents.
    content: Real = None  # Of a float array.
    seed: int = 0
    strided: bool = False
    shift: int = 0  # Elements from an aligned address to the first.
    flat: bool = False  # It is declared with one axis, and the program computes the offsets.
    unordered: bool = False  # Its elements may come in any order.

    def at(self, subscripts):
        if self.flat:
            offset, *rest = subscripts
            for dim, text in zip(self.dims[1:], rest, strict=True):
                offset = f"({offset}) * {dim.text} + ({text})"
            subscripts = [offset]
        return f"{self.name}[{', '.join(subscripts)}]"

    def declaration(self):
        shape = (" * " if self.flat else ", ").join(dim.text for dim in self.dims)
        return f"{self.access} {self.name}: {'strided ' * self.strided}{self.type}[{shape}]".strip()

    def strides(self, random):
        """If it is strided: axes in any order, with gaps, backward, and in an input sometimes 0."""
        rank = len(self.dims)
        strides, step = [0] * rank, 1
        order = random.permutation(rank) if self.strided and random.random() < 0.4 else reversed(range(rank))
        for axis in order:
            twist = random.choice([1, 1, 1, 1, -1, 2, 1 if self.access else 0]) if self.strided else 1
            strides[axis] = int(step * twist)
            step *= max(self.dims[axis].size, 1) * max(abs(twist), 1)
            step += int(random.choice([0, 0, 1, -step % 16])) if self.strided else 0
        return strides

    def allocation(self):
        """Its bytes with what lies around them, the first element's offset in bytes, and the strides."""
        random = np.random.default_rng(self.seed)
        shape, strides = [dim.size for dim in self.dims], self.strides(random)
        reaches = [stride * max(size - 1, 0) for size, stride in zip(shape, strides, strict=True)]
        first = self.shift - sum(reach for reach in reaches if reach < 0)
        count = first + sum(reach for reach in reaches if reach > 0) + 1 + int(random.choice([0, 64]))
        element = np.dtype(NUMPY_TYPES[self.type])
        padding = 1 if self.type == "bool" else UNWRITTEN if self.access else UNREAD
        memory = np.full(count * element.itemsize, padding, "u1").view(element)
        if self.fill and all(shape):
            view = np.lib.stride_tricks.as_strided(memory[first:], shape, [s * element.itemsize for s in strides])
            view[...] = encode(self.fill(random, shape), self.type)
        return memory.tobytes(), first * element.itemsize, strides if self.strided else []


# ---- Contents


def between(lo, hi):
    return lambda random, shape: random.integers(lo, hi + 1, shape)


def uniform(lo, hi):
    return lambda random, shape: random.uniform(lo, hi, shape)


def any_bits(type):
    """With the type's ends and their neighbours."""

    def fill(random, shape):
        limits = np.iinfo(NUMPY_TYPES[type])
        ends = np.array([0, 1, limits.min, limits.min + 1, limits.max - 1, limits.max], limits.dtype)
        values = random.integers(limits.min, limits.max, shape, limits.dtype, endpoint=True)
        return np.where(random.random(shape) < 0.2, random.choice(ends, shape), values)

    return fill


def offsets(most, step=1):
    """Rising, with empty runs and long ones."""

    def fill(random, shape):
        cuts = random.integers(0, most // step + 1, random.choice([2, 5, 1000]))
        return step * np.sort(random.choice([0, most // step, *cuts], shape))

    return fill


def with_specials(fill, specials):
    """A few, or many, or a run at the start of some rows."""

    def spoil(random, shape):
        values = fill(random, shape).astype("f8")
        places = random.random(shape) < random.choice([1 / values.size, 0.5 / shape[-1], 0.3])
        if random.random() < 0.3:
            places = np.arange(shape[-1]) < random.integers(0, 1.3 * shape[-1] + 1, [*shape[:-1], 1])
        return np.where(places, random.choice(specials, shape), values)

    return spoil


def with_wild(fill):
    """One or two indices are off, which is usually a fault."""

    def spoil(random, shape):
        values = fill(random, shape)
        for _ in range(random.integers(1, 3)):
            values.flat[random.integers(values.size)] += random.choice([1, -1, 8, -300, 300, 5000])
        return values

    return spoil


def live_up_to(fill, axis, count):
    """NaN from there on."""

    def spoil(random, shape):
        values = fill(random, shape).astype("f8")
        np.moveaxis(values, axis, 0)[count:] = np.nan
        return values

    return spoil
