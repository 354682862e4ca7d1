"""Several passes over one range, each of which may need the earlier ones: what `fuse-passes` and the row schedules
look for, and near misses."""

import copy
from dataclasses import replace

from grow import reals
from grow.expressions import condition, exact, finite, integer, positive, real, settled, within
from grow.loops import binder, new_index
from grow.memory import store
from grow.program import POINT, TERM
from grow.reals import MIXED, SPECIAL, Real
from grow.results import store_integer


class Row:
    def __init__(self, p, index=None, filtered=0.15):
        self.p, self.lines = p, []
        self.indices, binders, self.count = [], [], 1
        with p.scope():
            for _ in range(1 if index or not p.chance(0.12) else 2):
                self.indices.append(index or new_index(p, p.dim(p.room // p.pick(1, 1, 8) or 1)))
                binders.append(binder(p, self.indices[-1], "chunk", "stages", rate=0.07))
                p.enter(self.indices[-1], TERM)
                self.count *= max(self.indices[-1].dim.size, 1)
        self.binder = ", ".join(binders)
        self.test = self.term(lambda: condition(p, 0)) if p.chance(filtered) else None

    def term(self, make, kind=TERM):
        with self.p.scope():
            for index in self.indices:
                self.p.enter(index, kind)
            return make()

    def over(self, kind, text):
        return f"{kind}({text} for {self.binder}{f' if {self.test}' if self.test else ''})"

    def let(self, value):
        name = self.p.name("r")
        self.lines.append(f"let {name} = {value.text};")
        return value.named(name)

    def sum(self, term, kind="sum"):
        return self.let(reals.total(self.over(kind, term.text), term, self.count))

    def local_function(self, value):
        if not self.p.chance(0.4):
            return value
        call = f"{self.p.name('g')}({', '.join(index.name for index in self.indices)})"
        self.lines.append(f"let {call} = {value.text};")
        return value.named(call)

    def each(self, make):
        """One more pass, which stores."""
        body = self.term(lambda: store(self.p, make()), POINT)
        body = f"if {self.test} {{ {body} }}" if self.test else body
        binders = ", ".join(binder(self.p, index, rate=0.05) for index in self.indices)
        self.lines.append(f"each {binders} {{ {body} }}")

    def keep(self, *values):
        self.lines += [store(self.p, value) for value in values]
        self.p.here.reals += values


def softmax(row, x, guarded=0.25):
    """Gives the maximum, a weight, and the sum of the weights. Where that is finite and not 0, it is at least 1."""
    p = row.p
    top = row.let(x.named(row.over("max", x.text)).at_least(SPECIAL))
    shift = top.text
    if p.chance(guarded):
        shift = row.let(top.named(f"isfinite({top.text}) ? {top.text} : {p.pick(0, 1)}")).text
        x = replace(x, lo=min(x.lo, 0), hi=max(x.hi, 1))
    gap = Real(f"{x.text} - {shift}", x.lo - x.hi, 0, absolute=2 * x.error + 2**-22 * x.size, type=x.type)
    weight = replace(reals.exponential(gap), lo=0, special=x.special)
    # Each step of a running sum may scale it again.
    weight = replace(weight, relative=2 * weight.relative + 1e-5 * min(row.count, 40))
    if shift != top.text and x.special:  # With an infinite maximum, the other terms are not scaled down.
        weight = replace(weight, hi=2.8 ** min(x.hi, 20), special=MIXED)
    return top, weight, row.sum(weight)


def quotient(a, total):
    """By a softmax's sum. With nothing in it, that gives NaN."""
    return reals.divide(a, replace(total, lo=1, hi=max(total.hi, 1))).at_least(MIXED)


def running(row):
    p = row.p
    x = row.local_function(row.term(lambda: within(p, real(p, p.pick(0, 0, 1, 2)), 1000)))
    x = x if x.error < 1e-3 and (x.size < 20 or not x.special) else row.term(lambda: within(p, exact(p, 0), 19))
    top, weight, total = softmax(row, x)
    for _ in p.several("use", 1, 2):
        kind = p.pick("log", "each", "mean", "vector", "vector", "near miss")
        if kind == "log":
            log = reals.growing("log", replace(total, lo=1, hi=max(total.hi, 1))).at_least(SPECIAL)
            row.keep(reals.add(top, log).at_least(total.special))
        elif kind == "each":
            row.each(lambda: quotient(weight, total))
        elif kind == "near miss":
            other = copy.copy(row)
            if p.chance(0.5):
                other.test = " && ".join(filter(None, [row.test, row.term(lambda: condition(p, 0))]))
            share = quotient(weight, total)
            row.keep(
                other.sum(p.pick(reals.negate(weight), reals.multiply(weight, weight), reals.multiply(share, share)))
            )
        elif kind == "mean":
            row.keep(row.let(weighted_mean(row, weight, total)))
        else:
            with p.scope():
                index = new_index(p, p.new_dim(p.pick(4, 3, 8, 16, 33, 64), known=0.8), whole=0.9)
                p.enter(index, POINT)
                row.lines.append(
                    f"each {binder(p, index, rate=0.03)} {{ {store(p, weighted_mean(row, weight, total))} }}"
                )


def weighted_mean(row, weight, total):
    p = row.p
    w = row.term(lambda: finite(p, real(p, p.pick(0, 0, 1))))
    narrow = p.pick("bf16", "f16" if weight.hi < 1e4 else "f32") if p.chance(0.3) else None
    return weighted_mean_of(row, weight, total, w, narrow)


def weighted_mean_of(row, weight, total, w, narrow):
    divides_terms = row.p.chance(0.3)
    factor = quotient(weight, total) if divides_terms else weight
    factor = reals.convert(factor, narrow) if narrow else factor
    term = reals.multiply(factor, w)
    result = reals.total(row.over("sum", term.text), term, row.count)
    result = result if divides_terms else quotient(result, total)
    if weight.hi > 1:
        return result
    # The weights add up to 1, so the errors do not add up.
    relative = term.relative + 2 * total.relative + row.count * 2**-23
    return replace(
        result,
        lo=min(w.lo, 0),
        hi=max(w.hi, 0),
        relative=0,
        absolute=relative * w.size + w.error + row.count * term.absolute,
    )


def independent(row):
    p = row.p
    x = row.local_function(row.term(lambda: settled(p, real(p, p.pick(0, 0, 1)))))
    for _ in p.several("pass", 2, 3):
        kind = p.pick("sum", "square", "max", "argmax", "integer", "tuple", "merge")
        if kind in ("sum", "square"):
            row.keep(row.sum(x if kind == "sum" else reals.multiply(x, x)))
        elif kind == "max":
            row.keep(row.let(x.named(row.over(p.pick("max", "min"), x.text)).at_least(SPECIAL)))
        elif kind == "argmax" and x.exact and len(row.indices) == 1:
            row.lines.append(store(p, row.over(p.pick("argmax", "argmin"), x.text), "i64"))
        elif kind == "tuple":
            a, b, k = p.name("r"), p.name("r"), row.term(lambda: integer(p, 1))
            row.lines += [f"let ({a}, {b}) = {row.over('sum', f'({x.text}, {k})')};", store_integer(p, b)]
            row.keep(reals.total(a, x, row.count))
        elif kind == "merge":
            merge = p.function(
                "fn fewest(a, b) { let (x, m) = a; let (y, n) = b;"
                " return (min(x, y), (x <= y ? m : 0) + (y <= x ? n : 0)); }"
            )
            a, b, k = p.name("r"), p.name("r"), row.term(lambda: integer(p, 1))
            merged = row.over("reduce", f"{merge}, (i32(0x7fffffff), i32(0)), (i32({k}), i32(1))")
            row.lines += [f"let ({a}, {b}) = {merged};", store_integer(p, f"{a} * 1000 + {b}")]
        else:
            row.lines.append(store_integer(p, row.over("sum", row.term(lambda: integer(p, 1)))))


def dependent(row):
    p = row.p
    x = row.local_function(row.term(lambda: within(p, real(p, p.pick(0, 0, 1)), 1000)))
    first = row.sum(x) if p.chance(0.6) else row.let(x.named(row.over("max", x.text)).at_least(SPECIAL))
    w = row.term(lambda: real(p, 0))
    kind = p.pick("factor", "divisor", "variance", "relaxed", "each", "anything")
    if kind == "factor":
        row.keep(row.sum(p.pick(reals.multiply(reals.multiply(x, first), w), reals.multiply(first, w))))
    elif kind == "divisor":
        row.keep(row.sum(reals.divide(reals.multiply(x, w), row.let(positive(p, first)))))
    elif kind == "variance":
        mean = row.let(reals.divide(first, reals.constant(row.count)))
        deviation = reals.subtract(x, mean)
        spread = row.sum(reals.multiply(deviation, deviation))
        row.keep(spread)
        row.each(lambda: reals.multiply(deviation, reals.growing("rsqrt", positive(p, spread))))
    elif kind == "relaxed" and not first.special:
        # Its parts are summed apart, so what bounds them is not their difference.
        w, t = finite(p, w), replace(first, lo=-first.size, hi=first.size)
        term = reals.subtract(x, reals.multiply(w, t))
        wide = reals.convert(term, "f64" if p.is_wide else "f32")
        term = p.pick(
            term,
            reals.negate(term),
            reals.divide(term, positive(p, p.pick(w, t))),
            reals.rounded(replace(wide, type=term.type)),
        )
        row.keep(row.sum(reals.multiply(p.pick(w, term), term), "relaxed sum"))
    elif kind == "each":
        row.each(lambda: p.pick(reals.add, reals.multiply)(x, first))
    else:
        p.here.reals += [first] * 3
        row.keep(row.sum(row.term(lambda: real(p, 2))))


def passes(p):
    row = Row(p)
    p.weighted({independent: 2, dependent: 3, running: 4})(row)
    return "\n".join(row.lines)


def pairs(p):
    """Targets that all meet the same sources, which may be listed by group."""
    targets, binders, count = p.indices(POINT)[-1:], [], 1
    mine = real(p, 0)
    with p.scope():
        p.here.loops = [loop for loop in p.here.loops if loop.index not in targets]
        for _ in p.several("binder", 1, 2):
            index = new_index(p, whole=0.4)
            binders.append(binder(p, index, "chunk", rate=0.15))
            p.enter(index, TERM)
            count *= max(index.dim.size, 1)
        dims = [i.dim for i in p.indices()[-2:]]
        width = p.new_dim(p.pick(4, 3, 2), known=1)
        body = p.array("f32", [*dims, width], fill=lambda random, shape: random.integers(-3, 4, shape))
        parts = [Real(body.at([*(i.name for i in p.indices()[-2:]), str(k)]), -3, 3, True) for k in range(width.size)]
    terms = [reals.multiply(reals.subtract(part, mine), parts[-1]) for part in parts[:-1]] + [parts[0]]
    test = f" if {index.name} != {targets[0].name}" if targets and p.chance(0.4) else ""
    names = [p.name("r") for _ in terms]
    line = f"let ({', '.join(names)}) = sum(({', '.join(t.text for t in terms)}) for {', '.join(binders)}{test});"
    return "\n".join([line, *(store(p, reals.total(n, t, count)) for n, t in zip(names, terms, strict=True))])
