"""Transfers into scratch, out of it, and between arrays, with sizes that are data."""

from grow import reals
from grow.arrays import between, fixed
from grow.expressions import integer
from grow.loops import index_array
from grow.memory import float_input, integer_input, own_place, store
from grow.program import POINT, STEP, Index


class Window:
    """Rows of an array, whose start and count each point loads. Each row is one element, or has a second axis."""

    def __init__(self, p, most):
        self.p, self.most, step = p, most, p.pick(1, 8, 4, 16)
        self.width = p.pick(0, *(width for width in (4, 16, 3, 32, 128) if width * most <= 4 * p.room))
        self.row = [p.new_dim(self.width, known=1)] if self.width else []
        self.owner, subscripts = own_place(p, steps=1)
        self.where = [text for text, _ in subscripts]
        dims = [p.new_dim(2 * most + p.pick(0, 1, 16), known=0.1), *self.row]
        self.source = p.pick(float_input, integer_input)(p, dims)
        self.start, self.count = p.name("n"), p.name("n")
        self.lines = []
        for name in (self.start, self.count):
            values = index_array(p, self.owner, lambda random, shape: step * between(0, most // step)(random, shape))
            value = values.at(self.where)
            self.lines.append(f"let {name} = {f'aligned({value}, {step})' if p.chance(0.4) else value};")
        self.columns = f", {p.pick(0, self.width // 2)} +: {self.width // 2}" if self.width and p.chance(0.2) else ""

    def scratch(self, *sizes):
        name = self.p.name("b")
        self.lines.append(
            f"scratch {name}: {self.source.type}[{', '.join([*map(str, sizes), *(d.text for d in self.row)])}];"
        )
        return name

    def output(self):
        return self.p.array(
            self.source.type, [*self.owner, fixed(2 * self.most), *self.row], "out", content=self.source.content
        )

    def transfer(self, source, destination, between=""):
        name = self.p.name("done")
        how = self.p.pick("plain", "wait", "wait", "slot")
        if how == "plain":
            self.lines += [f"dma {source} -> {destination};", between]
            return
        slot = name if how == "wait" else f"{name}[{self.count} % 3]"
        self.lines += [f"semaphore {name}{'[3]' * (how == 'slot')};", f"dma {source} -> {destination} signal {slot};"]
        self.lines += [between, f"wait {slot};"]

    def read(self, element, rows, most):
        """Stores the sum of these rows of scratch, or each of them."""
        p, content = self.p, self.source.content
        r = Index(p.name("i"), fixed(most), rows)
        columns = [Index(p.name("i"), dim, dim.text) for dim in self.row]
        text = element(", ".join([p.pick(r.name, f"{rows} - 1 - {r.name}"), *(c.name for c in columns)]))
        value = content.named(text) if content else text
        points = [r, *columns]
        if p.chance(0.5):
            text = f"sum({text} for {r.name} in {rows})"
            value, points = reals.total(text, content, most) if content else text, columns
        with p.scope():
            for index in points:
                p.enter(index, POINT)
            line = store(p, value, "i64")
        return f"each {', '.join(f'{i.name} in {i.range}' for i in points)} {{ {line} }}" if points else line


def into_scratch(w):
    p, buffer = w.p, w.scratch(w.most)
    w.transfer(f"{w.source.name}[{w.start} +: {w.count}]", f"{buffer}[0 +: {w.count}]", store(p, integer(p, 0), "i32"))
    w.lines.append(w.read(lambda at: f"{buffer}[{at}]", w.count, w.most))


def through_scratch(w):
    buffer, rows = w.scratch(w.most), f"{w.start} +: {w.count}{w.columns}"
    w.transfer(f"{w.source.name}[{rows}]", f"{buffer}[0 +: {w.count}{w.columns}]")
    w.transfer(f"{buffer}[0 +: {w.count}{w.columns}]", w.output().at([*w.where, rows]))


def out_of_scratch(w):
    p, buffer = w.p, w.scratch(w.most)
    names = [p.name("i") for _ in range(1 + len(w.row))]
    binders = ", ".join(f"{i} in {n}" for i, n in zip(names, [w.count, *(d.text for d in w.row)], strict=True))
    mirrored = w.source.at([f"{w.most - 1} - {names[0]}", *names[1:]])
    fill = f"each {binders} {{ {buffer}[{', '.join(names)}] = {mirrored}; }}"
    for _ in p.several("round", 1, 2):
        w.lines.append(fill)
        w.transfer(f"{buffer}[0 +: {w.count}]", w.output().at([*w.where, f"{w.start} +: {w.count}"]))


def between_arrays(w):
    to = w.p.pick(w.start, "0", "1")
    w.transfer(
        f"{w.source.name}[{w.start} +: {w.count}{w.columns}]",
        w.output().at([*w.where, f"{to} +: {w.count}{w.columns}"]),
    )


def double_buffer(w):
    p = w.p
    size, ready, rows, t = p.pick(4, 8, 16), p.name("ready"), p.name("g"), p.name("i")
    buffer, step = w.scratch(2, size), Index(t, fixed(w.most // size + 1), "")

    def fetch(n):
        source = f"{w.source.name}[{w.start} + ({n}) * {size} +: {rows}({n})]"
        return f"dma {source} -> {buffer}[({n}) % 2, 0 +: {rows}({n})] signal {ready}[({n}) % 2];"

    w.lines += [f"semaphore {ready}[2];", f"let {rows}(t) = clamp({w.count} - t * {size}, 0, {size});", fetch("0")]
    with p.scope():
        p.enter(step, STEP)
        use = w.read(lambda at: f"{buffer}[{t} % 2, {at}]", f"{rows}({t})", size)
    w.lines += [f"scan {t} in cdiv({w.count}, {size}) {{", fetch(f"{t} + 1"), f"wait {ready}[{t} % 2];", use, "}"]


def transfers(p):
    kind = p.pick(into_scratch, through_scratch, out_of_scratch, between_arrays, between_arrays, double_buffer)
    longest = p.room // 2 if kind is between_arrays else min(p.room, 1000)
    w = Window(p, p.pick(*(size for size in (16, 33, 64, 200, 1000, 8192, 40000, 280000) if size <= max(longest, 16))))
    kind(w)
    return "\n".join(filter(None, w.lines))
