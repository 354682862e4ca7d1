"""Grids for the tensor cores: products with epilogues, masks and ragged ranges, and attention with its gradients."""

from dataclasses import replace

from grow import reals
from grow.arrays import between, live_up_to
from grow.expressions import condition, finite, real
from grow.loops import binder, index_array, moving_range, new_index
from grow.memory import store
from grow.passes import Row, softmax, weighted_mean_of
from grow.program import POINT, TERM, Index
from grow.reals import Real
from grow.results import result

SIDES = (8, 9, 16, 17, 24, 1, 33, 40, 64, 65, 72, 127, 128, 136, 200, 264)


def terms_left(p):
    """Products get more than other loops, since they need large tiles to show anything."""
    return min(20 * p.budget, 3_000_000) // p.here.work


def side(p, most, known=0.25):
    return p.new_dim(p.pick(*(size for size in SIDES if size <= max(most, 9))), known)


def factor(p, type, indices, live=None):
    """An element over these indices, loaded or computed. Past `live`, which is an index and a count, it is NaN."""
    with p.part("factor"):
        indices = [*indices[:-2], *reversed(indices[-2:])] if p.chance(0.35) else indices
        dims, subscripts = [index.dim for index in indices], [index.name for index in indices]
        fill = between(-3, 3)
        if live and live[0] in indices and type != "i8":
            fill = live_up_to(fill, indices.index(live[0]), live[1])
        twist, axis = p.weighted({"": 20, "padded": 2, "gathered": 1, "cast": 2, "scaled": 1}), p.below(len(dims))
        if twist == "padded":
            dims[axis] = dims[axis].plus(extra := p.pick(8, 1, 16))
            subscripts[axis] += f" + {p.pick(0, extra)}" * (not live)
        elif twist == "gathered" and not live:
            subscripts[axis] = index_array(p, [dims[axis]], between(0, dims[axis].size - 1)).at([subscripts[axis]])
        kept = ("i32" if type == "i8" else p.pick("f32", "f32" if live else "i8")) if twist == "cast" else type
        text = p.array(kept, dims, fill=fill, plain=bool(live)).at(subscripts)
        text = {"cast": f"{type}({text})", "scaled": f"{type}(2 * {text})"}.get(twist, text)
        return Real(text, -6, 6, whole=True)


def products(p, type, left, right, live=None):
    term = reals.multiply(factor(p, type, left, live), factor(p, type, right, live))
    for _ in p.several("product", 0, p.weighted({0: 5, 2: 1})):
        pair = factor(p, type, right, live), factor(p, type, left, live)
        term = p.pick(reals.add, reals.subtract)(term, reals.multiply(*pair))
    return term


def depth_range(p, dim, rows):
    """An index, and where the operands stop being finite if that is known."""
    kind, name = p.weighted({"whole": 6, "live": 2, "moving": 2, "any": 2}), p.name("i")
    if kind == "live":
        count = p.below(dim.size + 1)
        limit = p.pick(p.scalar("i32", count), index_array(p, [p.new_dim(1)], between(count, count)).at("0"))
        index = Index(name, dim, limit)
        return index, (index, count)
    if kind == "any":
        return new_index(p, dim, whole=0), None
    return Index(name, dim, dim.text if kind == "whole" else moving_range(p, dim, rows)), None


def enter_all(p, indices):
    for index in indices:
        p.enter(index, POINT)
    return ", ".join(binder(p, index, rate=0.08) for index in indices)


def enter_rows(p, inner):
    """Gives the binders, any index of a batch, and the index of the rows."""
    batch = [new_index(p, p.new_dim(p.pick(2, 1, 3)), whole=1)] if p.chance(0.3) else []
    binders = [enter_all(p, batch)] * len(batch)
    rows = new_index(p, side(p, terms_left(p) // inner), reads=bool(batch), whole=0.85)
    p.here.on_host = False
    return ", ".join([*binders, enter_all(p, [rows])]), batch, rows


def contraction(p, type, batch, rows, columns):
    """Gives the lines that compute it, and its value."""
    dim = side(p, terms_left(p)) if terms_left(p) < 500 or not p.chance(0.2) else p.new_dim(p.pick(520, 2056))
    depth, live = depth_range(p, dim, rows)
    name = p.name("r")
    term = products(p, type, [*batch, rows, depth], [*batch * p.chance(0.7), depth, columns], live)
    if type != "i8" and p.chance(0.15):
        term = reals.multiply(reals.constant(2).named(p.scalar("f32", 2)), term)
    value = reals.total(f"f32({name})", term, dim.size)
    with p.scope():
        p.here.loops = [loop for loop in p.here.loops if loop.index != columns or p.chance(0.1)]
        p.enter(depth, TERM)
        test = f" if {condition(p, 0)}" if p.chance(0.15) else ""
    if p.chance(0.1):
        step = f"{name} += {term.text};"
        start = f"var {name}: {'i32' if type == 'i8' else 'f32'} = 0;"
        return [start, f"scan {binder(p, depth, 'stages')} {{ {f'{test} {{ {step} }}' if test else step} }}"], value
    return [f"let {name} = sum({term.text} for {binder(p, depth, 'chunk', 'stages')}{test});"], value


def for_some(p, batch, lines):
    """Maybe under a branch that a whole block takes together."""
    if not batch or not p.chance(0.3):
        return lines
    return [f"if {index_array(p, [batch[0].dim], between(0, 2)).at([batch[0].name])} > 0 {{", *lines, "}"]


def matmul(p):
    type = p.weighted({"bf16": 6, "f16": 2, "i8": 2, "f32": 2})
    head, batch, rows = enter_rows(p, 300)
    columns = new_index(p, side(p, terms_left(p) // 16), whole=0.8)
    shape = p.weighted({"grid": 8, "each": 2, "reduced": 1})
    with p.scope():
        inner = enter_all(p, [columns])
        lines, values = [], []
        for _ in p.several("contraction", 1, 1 + p.chance(0.2)):
            more, value = contraction(p, type, batch, rows, columns)
            lines, values = lines + more, [*values, value]
        p.here.reals += values * 3
        p.budget, budget = 0, p.budget  # No more loops.
        if shape != "reduced":
            lines += [
                store(p, value) if not p.chance(0.3) else store(p, reals.add(value, real(p, 1))) for value in values
            ]
            lines += [result(p)] if p.chance(0.15) else []
        p.budget = budget
    if shape == "reduced":
        call, kind = f"{p.name('g')}({columns.name})", p.pick("max", "sum", "argmax")
        text = f"{kind}({call} for {inner})"
        total = reals.total(text, value, columns.dim.size) if kind == "sum" else value.named(text)
        last = store(p, text, "i64") if kind == "argmax" else store(p, total)
        return "\n".join([f"grid {head} {{", f"let {call} {{", *lines, f"return {value.text};", "}", last, "}"])
    opening = [f"grid {head}, {inner} {{"] if shape == "grid" else [f"grid {head} {{", f"each {inner} {{"]
    return "\n".join([*opening, *for_some(p, batch, lines), *"}" * len(opening)])


def score(p, type, batch, rows, keys, live, dim):
    e = Index(p.name("i"), dim, dim.text)
    term = products(p, type, [*batch, rows, e], [*batch, keys, e], live)
    return reals.total(f"sum({term.text} for {e.name} in {dim.text})", term, dim.size)


def attention(p):
    type = p.pick("bf16", "bf16", "f16")
    depth, width = (p.new_dim(p.pick(8, 8, 16, 16, 24, *(32, 64) * (p.budget > 20000)), known=0.9) for _ in range(2))
    inner = depth.size * width.size
    head, batch, rows = enter_rows(p, 12 * inner)
    most = terms_left(p) // inner
    keys, live = depth_range(p, rows.dim if rows.dim.size <= 2 * most and p.chance(0.6) else side(p, most), rows)
    p.heaviest = max(p.heaviest, p.here.work * inner * keys.dim.size)
    d, row = Index(p.name("i"), width, width.text), Row(p, keys, filtered=0.12)
    p.budget, budget = 0, p.budget
    x = score(p, type, batch, rows, keys, live, depth)
    is_softmax = not p.chance(0.35)
    if is_softmax:
        x = reals.multiply(reals.constant(0.125).named(p.pick("0.125", p.scalar("f32", 0.125))), x)
        x = replace(x, relative=0, absolute=0)  # By a power of two.
    if p.chance(0.2):
        bias = reals.add(x, row.term(lambda: finite(p, real(p, 0))))
        x = bias if bias.error < 1e-3 else x
    if p.chance(0.3):  # As a gradient has, for each key.
        x = reals.subtract(
            x,
            Real(
                p.array("f32", [*(i.dim for i in batch), keys.dim], fill=between(-3, 3)).at(
                    i.name for i in [*batch, keys]
                ),
                -3,
                3,
                True,
            ),
        )
    if p.chance(0.25):
        x = x.named(f"({row.term(lambda: condition(p, 0))} ? {x.text} : {'-inf' if is_softmax else 0})")
    x = row.local_function(x)
    if is_softmax:
        top, weight, total = softmax(row, x, guarded=0)
        if p.chance(0.5):
            row.keep(reals.add(top, reals.growing("log", replace(total, lo=1))).at_least(reals.MIXED))
    elif p.chance(0.4):
        row.keep(row.sum(x))
    with p.scope():
        each, lines = enter_all(p, [d]), []
        for _ in p.several("output", 1, 2):
            v = factor(p, type, [*batch, keys, d], live)
            if is_softmax:
                lines.append(store(p, weighted_mean_of(row, weight, total, v, type)))
            else:
                term = reals.multiply(
                    Real(f"{type}(clamp({x.text}, -9, 9))", -9, 9, True, absolute=x.error + 0.04 * (not x.whole)), v
                )
                lines.append(store(p, reals.total(row.over("sum", term.text), term, row.count)))
    p.budget = budget
    groups = [[line] for line in lines] if p.chance(0.3) else [lines]
    lines = [*row.lines, *(line for group in groups for line in (f"each {each} {{", *group, "}"))]
    return "\n".join([f"grid {head} {{", *for_some(p, batch, lines), "}"])
