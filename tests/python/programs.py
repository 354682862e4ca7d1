"""A seeded generator of valid programs with no races and no faults.

Control flow rests on integers alone, so every target must take the interpreter's course, and integer results must match
exactly. A point writes only the elements that its own binders name, and reads written arrays only there.
"""

import random
from contextlib import contextmanager

PARAMETERS = """a: i32[M, N], t: i32[N, M], byte: u8[M, N], view: strided i16[M, N], long: i64[M, N], per_m: i32[M],
    per_n: i32[N], f: f32[M, N], h: bf16[M, N], inout y: i32[M, N], inout on_m: i64[M], inout on_n: i64[N],
    inout bins: i32[7], inout z: f32[M, N], inout z_m: f32[M], inout z_n: f32[N]"""
OTHER = {"M": "N", "N": "M"}
SHORT = [1, 2, 3, 5, 8, 17, 33]
LONG = [0, 1, 7, 16, 31, 64, 100, 129, 256, 520, 1024, 1027, 2050, 4096, 5003]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = 0
        self.index = {}  # From a dimension to the binder in scope that runs over it.
        self.owned = set()  # The dimensions whose binder tells this point from every other.
        self.integers = []
        self.variables = []
        self.depth = 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, p):
        return self.random.random() < p

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    @contextmanager
    def scope(self):
        saved = dict(self.index), set(self.owned), list(self.integers), list(self.variables)
        self.depth += 1
        yield
        self.depth -= 1
        self.index, self.owned, self.integers, self.variables = saved

    def free(self):
        return [dimension for dimension in "MN" if dimension not in self.index]

    def binder(self, dimension, words=True):
        """Brings an index over part or all of a dimension into scope."""
        span = dimension
        if self.chance(0.3):
            some = f"abs(i64({self.integer(1)})) % ({dimension} + 1)"
            span = self.pick(f"1..{dimension}", f"{some}..{dimension}", some, f"{dimension} / 3..{dimension} - 1")
        self.index[dimension] = name = self.name("i")
        self.integers.append(f"i32({name})")
        word = f" tile {self.pick(1, 4, 32, 256, 1024)}" if words and self.chance(0.1) else ""
        return f"{name} in {span}{word}"

    def subscript(self, dimension):
        i = self.index[dimension]
        if self.chance(0.8):
            return i
        return self.pick(f"{dimension} - 1 - {i}", f"({i} + 1) % {dimension}", f"max({i} - 1, 0)", f"{i} / 2")

    def element(self, *matrices):
        m, n = self.subscript("M"), self.subscript("N")
        matrix = self.pick(*matrices)
        return f"t[{n}, {m}]" if matrix == "t" else f"{matrix}[{m}, {n}]"

    def leaf(self):
        if len(self.index) == 2 and self.chance(0.7):
            return f"i32({self.element('a', 'a', 'a', 't', 'byte', 'view', 'long')})"
        if self.index and self.chance(0.4):
            dimension = self.pick(*self.index)
            return f"per_{dimension.lower()}[{self.subscript(dimension)}]"
        return self.pick(*self.integers, *self.variables, f"i32({self.random.randint(-3, 9)})")

    def condition(self, depth):
        test = f"{self.integer(depth)} {self.pick('<', '>', '==', '!=')} {self.integer(0)}"
        return f"({test} {self.pick('&&', '||')} {self.condition(0)})" if self.chance(0.15) else test

    def reduction(self, kind, term):
        with self.scope():
            binders = [self.binder(self.pick(*self.free()))]
            if self.free() and not kind.startswith("arg") and self.chance(0.4):
                binders.append(self.binder(self.free()[0]))
            if self.chance(0.1):
                binders[0] += f" chunk {self.pick(0, 16, 100)}"
            test = f" if {self.condition(0)}" if self.chance(0.2) else ""
            return f"{kind}({term()} for {', '.join(binders)}{test})"

    def integer(self, depth):
        if depth == 0:
            return self.leaf()
        if self.free() and self.chance(0.45):
            kind = self.pick("sum", "sum", "max", "min", "argmax", "argmin", "prod")
            return f"i32({self.reduction(kind, lambda: self.integer(depth - 1))})"
        if self.chance(0.08):
            with self.scope():
                self.integers.append(f"i32({(k := self.name('k'))})")
                return f"sum({self.integer(depth - 1)} for {k} in {self.pick(2, 3, 4, 11)})"
        x, y = self.integer(depth - 1), self.integer(self.random.randrange(depth))
        if self.chance(0.15):
            return f"({self.condition(0)} ? {x} : {y})"
        return self.pick(
            f"({x} + {y})", f"({x} - {y})", f"({x} * {y})", f"({x} ^ {y})", f"max({x}, {y})", f"({x} / ({y} | 1))"
        )

    def real(self):
        """Of modest size, and with little cancellation."""
        if self.free():
            return self.reduction("sum", self.real)
        x = self.element("f", "h")
        return self.pick(f"abs({x})", f"exp({x})", f"{x} * {x}", f"sigmoid({x})")

    def target(self, matrix, vectors):
        """An element that this point alone touches, or None."""
        if self.owned != set(self.index) or not self.owned:
            return None
        if len(self.owned) == 2:
            return f"{matrix}[{self.index['M']}, {self.index['N']}]"
        (dimension,) = self.owned
        return f"{vectors}_{dimension.lower()}[{self.index[dimension]}]"

    def store(self):
        if (element := self.target("y", "on")) is None or self.chance(0.1):
            return f"atomic bins[{self.integer(1)} % 7] += {self.integer(1)};"
        if self.chance(0.15):
            return f"{self.target('z', 'z')} = {self.real()};"
        return f"{element} {self.pick('=', '=', '+=')} {self.integer(2)};"

    def block(self):
        return "{ " + " ".join(self.statement() for _ in range(self.random.randint(0, 2))) + f" {self.store()} }}"

    def loop(self, keyword):
        with self.scope():
            dimension = self.pick(*self.free())
            binder = self.binder(dimension, words=keyword == "each")
            self.owned.add(dimension)
            if keyword == "each":
                self.variables = []
                return f"each {binder} {self.block()}"
            word = self.pick("", "", "", " unroll 3", " stages 2")
            step = self.assignment() if self.variables else ""
            stop = f"if {self.condition(0)} {{ break; }}" if self.chance(0.15) else ""
            return f"scan {binder}{word} {{ {step} {self.store()} {stop} }}"

    def assignment(self):
        v = self.pick(*self.variables)
        saved, self.variables = self.variables, [] if self.chance(0.7) else self.variables
        x, y = self.integer(1), self.integer(0)
        self.variables = saved
        return self.pick(f"{v} += {x};", f"{v} = max({v}, {x});", f"{v} = {y} * {v} + {x};", f"{v} = {x};")

    def through_scratch(self):
        """Written by one set of threads and read by another, in reverse."""
        buffer, k, size, result = self.name("buffer"), self.name("k"), self.pick(3, 40, 200), self.name("x")
        with self.scope():
            self.integers.append(f"i32({k})")
            fill = f"each {k} in {size} {{ {buffer}[{k}] = {self.integer(0)} + i32({k}); }}"
        self.integers.append(result)
        total = f"sum({buffer}[{size - 1} - {k}] * i32({k}) for {k} in {size})"
        return f"scratch {buffer}: i32[{size}]; {fill} let {result} = {total};"

    def through_transfer(self):
        buffer, n, result = self.name("buffer"), self.name("n"), self.name("x")
        size = f"min(N, abs(i64({self.integer(0)})) * {self.pick(1, 4)} % 65)"
        copy = f"dma a[{self.index['M']}, N - {n} +: {n}] -> {buffer}[0 +: {n}];"
        self.integers.append(result)
        return f"scratch {buffer}: i32[64]; let {n} = {size}; {copy} let {result} = sum({buffer}[k] for k in {n});"

    def normalise(self):
        """A maximum, a running sum and a pass that needs both."""
        dimension, j, top, total = self.free()[0], self.name("j"), self.name("top"), self.name("total")
        where = ", ".join(self.index.get(d, j) for d in "MN")
        x = f"{self.pick('f', 'h')}[{where}]"
        return (
            f"let {top} = max({x} for {j} in {dimension}); let {total} = sum(exp({x} - {top}) for {j} in {dimension}); "
            f"each {j} in {dimension} {{ z[{where}] = exp({x} - {top}) / {total}; }}"
        )

    def statement(self):
        kinds = ["let", "let", "var", "store", "reread"] + ["assign"] * bool(self.variables)
        if self.depth < 4:
            kinds += ["if", "scratch", "while"] + ["each", "each", "scan", "scan"] * bool(self.free())
            kinds += ["normalise"] * (len(self.owned) == 1) + ["dma"] * (set(self.index) == {"M"})
        kind, name = self.pick(*kinds), self.name("x")
        if kind in ("let", "var", "reread"):
            element = self.target("y", "on") if kind == "reread" else None
            text = f"{'var' if kind == 'var' else 'let'} {name}: i32 = {element or self.integer(2)};"
            (self.variables if kind == "var" else self.integers).append(name)
            return text
        if kind == "if":
            test = self.condition(1)
            with self.scope():
                first = self.block()
            with self.scope():
                return f"if {test} {first}" + (f" else {self.block()}" if self.chance(0.4) else "")
        if kind == "while":
            start = f"var {name} = {self.integer(1)} & 3;"
            with self.scope():
                return f"{start} while {name} > 0 {{ {name} -= 1; {self.store()} }}"
        if kind in ("each", "scan"):
            return self.loop(kind)
        writers = {"scratch": self.through_scratch, "dma": self.through_transfer, "normalise": self.normalise}
        return writers.get(kind, self.assignment if kind == "assign" else self.store)()

    def grid(self):
        with self.scope():
            order = self.pick("M", "M", "M", "N", "MN", "MN", "NM", "")
            binders = []
            for dimension in order:
                while "abs(" in (binder := self.trial_binder(dimension)) and not binders:
                    pass
                binders.append(binder)
            self.owned = set(order)
            return f"grid {', '.join(binders)} {self.block()}"

    def trial_binder(self, dimension):
        """A grid's first range may not read data, so the caller may ask again."""
        if dimension in self.index:
            self.integers.remove(f"i32({self.index.pop(dimension)})")
        return self.binder(dimension)

    def kernel(self):
        body = "\n  ".join(self.grid() for _ in range(self.pick(1, 1, 2)))
        if self.chance(0.15):
            body = f"scan step in 3{self.pick('', ' unroll')} {{\n  {body}\n  }}"
        return f"kernel generated({PARAMETERS}) {{\n  {body}\n}}\n"

    def sizes(self):
        sizes = [self.pick(*SHORT), self.pick(*LONG)]
        return sizes[::-1] if self.chance(0.35) else sizes


def generate(seed):
    """A program's text, and its M and N."""
    generator = Generator(seed)
    return generator.kernel(), *generator.sizes()
