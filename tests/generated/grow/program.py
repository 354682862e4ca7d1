"""The program being grown: its parameters, and what is in scope at the place that is being written."""

import copy
import re
from contextlib import contextmanager
from dataclasses import dataclass, field

from grow.arrays import Array, Dim, fixed
from grow.choices import Choices, choice_part

SIZES = (
    (1, 2, 3, 4, 5, 7, 8, 9),
    (12, 15, 16, 16, 17, 24, 31, 32, 32, 33, 40, 48, 63, 64, 64, 65, 72, 96, 100, 127, 128, 128, 129, 136),
    (200, 255, 256, 257, 264, 511, 512, 520, 1000, 1023, 1024, 1027, 2047, 2048, 2050, 2056, 4096, 4100, 5003),
    (8191, 8192, 8200, 16384, 16400, 20001, 32768, 33000, 65536, 70001, 131072, 140000, 262144, 270008, 300001),
)
BUDGETS = (1500, 9000, 70000, 600000)  # For the work of any one place, and how often each scale has them.
SCALES = {"small": (85, 14.5, 0.5, 0.01), "medium": (62, 35, 2.7, 0.3), "large": (1, 35, 40, 25)}
POINT, STEP, TERM = "point", "step", "term"


@dataclass(frozen=True)
class Index:
    """A binder, whose values lie inside its dimension."""

    name: str
    dim: Dim
    range: str
    parent: object = None  # An index for each of whose values it takes different ones.
    declared: str = ""  # The binder as it is written, if `name` is an expression of it.

    @property
    def whole(self):
        return self.range == self.dim.text


@dataclass
class Loop:
    index: Index
    kind: str
    places: dict = field(default_factory=dict)  # For each array: the ways in which its accesses name the index.
    written: set = field(default_factory=set)


@dataclass
class Scope:
    loops: list = field(default_factory=list)
    integers: list = field(default_factory=list)  # Pairs of a name and a type.
    variables: list = field(default_factory=list)  # Those that may be assigned here.
    reals: list = field(default_factory=list)
    states: list = field(default_factory=list)  # Integer arrays that are read and written, with their loop depths.
    produced: list = field(default_factory=list)  # Float arrays that earlier code has filled.
    preferred: list = field(default_factory=list)  # Dimensions that a new loop is likely to run over.
    work: int = 1  # The most times that this place runs.
    repeats: int = 1  # The same, within one point of the innermost grid or each.
    depth: int = 0
    on_host: bool = True
    updates: bool = False  # Most statements here update a state.


class Program(Choices):
    def __init__(self, source, scale):
        super().__init__(source)
        self.here = Scope()
        self.names = 0
        self.heaviest = 1  # The most work of any place.
        self.dims, self.arrays, self.inputs = [], [], []
        self.states = []  # Those among the parameters.
        self.scalars = {}  # From a name to its type and value.
        self.generics = {}  # From a name to its alternatives, of which the first is used.
        self.top_level = {}  # From a name to its definition.
        self.flags = []
        self.faults = False  # Any fault that the interpreter finds is in a value that is used.
        self.budget = self.weighted(dict(zip(BUDGETS, SCALES[scale], strict=True)))
        self.is_brief = not self.chance(0.04 if scale == "small" else 1)  # Few statements, which compile quickly.
        self.most_ops = 500 if scale == "small" else 0
        self.is_wide = self.chance(0.12)  # It may use what Metal lacks.
        # A fast path needs many things to be ordinary at once, and some bugs need many to be odd.
        self.oddness, self.wordiness, self.constness = (
            self.pick(1, 0.2, 0.2, 2),
            self.pick(1, 0.3, 4),
            self.pick(1, 1, 0.3, 4),
        )
        self.has_wild_indices = self.chance(0.04)
        self.has_specials = self.chance(0.25)

    def name(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    @contextmanager
    def scope(self):
        outer = self.here
        self.here = Scope(**{key: copy.copy(value) for key, value in vars(outer).items()})
        self.here.depth += 1
        yield
        self.here = outer

    def enter(self, index, kind):
        self.here.loops.append(Loop(index, kind))
        self.here.work *= max(index.dim.size, 1)
        self.heaviest = max(self.heaviest, self.here.work)
        if kind == POINT:
            self.here.variables = []
        else:
            self.here.repeats *= max(index.dim.size, 1)

    def indices(self, *kinds):
        return [loop.index for loop in self.here.loops if not kinds or loop.kind in kinds]

    @property
    def all_states(self):
        return self.states + self.here.states

    @property
    def room(self):
        """The longest loop that may start here."""
        return max(self.budget // self.here.work, 2)

    def size(self, most):
        weights = {0: 30, 1: 40, 2: 30, 3: 150, None: 1}
        group = self.weighted({k: w * (k is None or SIZES[k][0] <= most) for k, w in weights.items()})
        return 0 if group is None else self.pick(*(size for size in SIZES[group] if size <= most))

    def new_dim(self, size, known=0.2):
        """Given at launch, or with the chance `known` at compile time, in one of the ways that there are."""
        how = (
            self.pick("literal", "literal", "const", "generic", "define")
            if size and self.chance(known if known == 1 else known * self.constness)
            else "launch"
        )
        how = "const" if (how, known) == ("define", 1) else how  # Only a parameter's shape can have that kind.
        dim = fixed(size) if how == "literal" else Dim(self.name("N"), size)
        if how == "const":
            self.top_level[dim.text] = f"const {dim.text} = {size};"
        elif how == "generic":
            self.generics[dim.text] = [size, 2 * size]
        elif how != "literal":
            self.scalars[dim.text] = "dimension", size
            self.flags += [f"-D{dim.text}={size}"] * (how == "define")
        self.dims.append(dim)
        return dim

    @choice_part
    def dim(self, most=None, known=0.2):
        most = min(most or self.room, self.room)
        taken = [index.dim for index in self.indices()]
        wanted = [dim for dim in self.here.preferred if dim not in taken and dim.size <= 2 * self.room]
        if wanted and not self.chance(0.15):
            return wanted[0]
        old = [dim for dim in self.dims if dim.size <= most and (dim not in taken or self.chance(0.25))]
        return self.new_dim(self.size(most), known) if not old or self.chance(0.25) else self.pick(*old)

    def scalar(self, type, value):
        name = self.name("s")
        self.scalars[name] = type, value
        return name

    def function(self, definition):
        name = re.match(r"fn (\w+)", definition)[1]
        self.top_level[name] = definition
        return name

    @choice_part
    def array(self, type, dims, access="", fill=None, content=None, plain=False):
        """A new parameter. A `plain` one is never strided."""
        stem = {"": "x", "out": "y", "inout": "z"}[access]
        array = Array(self.name(stem), type, tuple(dims), access, fill, content, seed=self.below(1 << 16))
        array.strided = not plain and self.chance(0.06 * self.oddness)
        array.shift = self.pick(1, 2, 3, 4, 8) if self.chance(0.04 * self.oddness) else 0
        self.arrays.append(array)
        return array

    def claim(self, array, subscripts, depth, writes):
        """Notes an access, unless it might race. A subscript is a pair: its text, and the index that it tells apart."""
        uses = []
        for loop in self.here.loops[depth:]:
            if loop.kind != POINT:
                continue
            place = next(((axis, text) for axis, (text, told) in enumerate(subscripts) if told == loop.index), None)
            places = loop.places.get(array, set()) | {place}
            if (writes or array in loop.written) and (len(places) > 1 or None in places):
                return False
            uses.append((loop, places))
        for loop, places in uses:
            loop.places[array] = places
            loop.written |= {array} if writes else set()
        return True
