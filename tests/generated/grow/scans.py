"""Scans in a grid: the recurrences that run in parallel, their near misses, and searches."""

from dataclasses import replace

from grow import reals
from grow.arrays import between, fixed, offsets
from grow.expressions import condition, exact, integer, integer_type, real, settled
from grow.loops import binder, displaced, new_index
from grow.memory import own_place, store
from grow.program import STEP
from grow.reals import MIXED, SPECIAL, Real
from grow.results import result, store_integer


def integer_carry(p, name, count):
    type = integer_type(p)
    x, a = integer(p, p.pick(0, 0, 1), type), integer(p, 0, type)
    update = p.pick(
        f"{name} += {x};",
        f"{name} = {a} * {name} + {x};",
        f"{name} = {x} - {name};",
        f"{name} = ({name} + {x}) * {a};",
        f"{name} *= {x} | 1;",
        f"{name} = max({name}, {x});",
        f"{name} = min({x}, {name});",
        f"{name} = {name} ^ {x};",
        f"{name} = {name} {p.pick('&', '|')} {x};",
        f"{name} = {x};",
        f"if {x} > {name} {{ {name} = {x}; }}",
        f"{name} = {a} > 5 ? {type}({x}) : {name} + {x};",
        f"{name} = max({name} + {a}, {x});",
        f"{name} = {name} * {name} + {x};",
    )
    type = p.pick("u8", "i8", "i16") if type == "i32" and p.chance(0.25) else type
    return f"var {name}: {type} = {p.pick(0, 1, 7)};", update, (name, type)


def bool_carry(p, name, count):
    test = condition(p, 0)
    update = p.pick(f"{name} || {test}", f"{name} && {test}", f"{name} != {test}", f"{test} ? !{name} : true")
    return f"var {name} = {p.pick('false', 'true')};", f"{name} = {update};", (f"i32({name})", "i32")


def real_carry(p, name, count):
    x, start = real(p, p.pick(0, 0, 1)), p.pick(0, 1)
    kind = p.pick("sum", "sum", "sign", "decay", "reset", "max", "best")
    both = reals.either(name, x, reals.constant(start))
    value = reals.total(name, both, count + 1)
    if kind == "sum":
        update = f"{name} += {x.text};"
    elif kind == "reset":
        update = f"{name} = {condition(p, 0)} ? {x.text} : {name} + {x.text};"
    elif kind in ("sign", "decay"):
        a = f"f32({integer(p, 0)} % 3 - 1)" if kind == "sign" else f"(f32({integer(p, 0)} % 4) / 4)"
        update = f"{name} = {a} * {name} + {x.text};"
        term = replace(reals.either(name, both, reals.negate(both)), whole=both.whole and kind == "sign")
        value = reals.total(name, term, count + 1 if kind == "sign" else 40).at_least(MIXED * bool(x.special))
    else:
        x, start = settled(p, x) if kind == "max" else exact(p, 0), "-inf"
        update = (
            f"{name} = max({name}, {x.text});" if kind == "max" else f"if {x.text} > {name} {{ {name} = {x.text}; }}"
        )
        value = x.named(name).at_least(SPECIAL)
    return f"var {name}: {value.type} = {start};", update, value


def remember(p, value):
    (p.here.reals if isinstance(value, Real) else p.here.integers).append(value)


def keep(p, value):
    return store(p, value) if isinstance(value, Real) else store(p, *value)


def recurrence(p):
    index, before, steps, values = displaced(p, new_index(p, whole=0.75)), [], [], []
    outer_place = own_place(p, steps=1)
    with p.scope():
        p.enter(index, STEP)
        for _ in p.several("carry", 1, 3):
            start, update, value = p.weighted({integer_carry: 5, real_carry: 5, bool_carry: 1})(
                p, p.name("h"), max(index.dim.size, 1)
            )
            if p.chance(0.25):
                update = f"if {condition(p, 0)} {{ {update} }}"
            lines = [update] + [keep(p, value)] * p.chance(0.6)
            steps += reversed(lines) if p.chance(0.25) else lines
            before.append(start)
            values.append(value)
            remember(p, value)
        extra = p.weighted({"": 10, "result": 3, "break": 1, "compact": 2, "argmax": 1})
        name = p.name("h")
        if extra == "result":
            steps.append(result(p))
        elif extra == "break":
            steps.insert(p.below(len(steps) + 1), f"if {condition(p, 0)} {{ break; }}")
        elif extra == "compact":
            kept = p.array("i32", [*outer_place[0], index.dim], "out").at([*(text for text, _ in outer_place[1]), name])
            before.append(f"var {name} = 0;")
            steps.append(f"if {condition(p, 0)} {{ {kept} = {integer(p, 0)}; {name} += 1; }}")
        elif extra:
            x, best = exact(p, 0).text, p.name("h")
            before.append(f"var {name} = -1; var {best}: f32 = -inf;")
            steps.append(f"if {x} {p.pick('>', '>=')} {best} {{ {best} = {x}; {name} = {index.name}; }}")
    values += [(name, "i64")] * (extra in ("compact", "argmax"))
    after = [keep(p, value) for value in values if not p.chance(0.4) or value is values[-1]]
    return "\n".join([*before, f"scan {binder(p, index, 'stages', 'unroll')} {{", *steps, "}", *after])


def search(p):
    """Through sorted keys, or down a tree."""
    query, lo, hi, step = integer(p, 0), p.name("v"), p.name("v"), p.name("i")
    word = p.pick("", "", " unroll", " unroll 2")
    if p.chance(0.3):
        levels = p.pick(3, 6, 9)
        tree = p.array("i32", [fixed(2**levels)], fill=between(-4, 9)).name
        count = p.pick(levels, p.scalar("i32", levels))
        body = f"{lo} = {query} < {tree}[{lo}] ? 2 * {lo} : 2 * {lo} + 1;"
        return f"var {lo} = 1;\nscan {step} in {count}{word} {{ {body} }}\n{store_integer(p, lo)}"
    dim = p.new_dim(p.pick(5, 1, 64, 100, 1000, 5000))
    keys, mid = p.array("i32", [dim], fill=offsets(12), plain=True).name, p.name("m")
    head = p.pick(f"scan {step} in bit_width({dim.text}){word}", f"while {lo} + 1 < {hi}")
    body = f"let {mid} = ({lo} + {hi}) / 2; if {query} < {keys}[{mid}] {{ {hi} = {mid}; }} else {{ {lo} = {mid}; }}"
    return f"var {lo} = 0; var {hi}: i64 = {dim.text};\n{head} {{ {body} }}\n{store_integer(p, hi)}"
