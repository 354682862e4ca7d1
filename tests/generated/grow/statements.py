"""What stands in a grid."""

from grow.arrays import Array
from grow.bounds import bounds
from grow.choices import choice_part
from grow.expressions import condition, integer, integer_type, may_reduce, real
from grow.loops import binder, displaced, new_index
from grow.memory import INTEGERS, integer_input, load_integer, own_place, state_element, stored
from grow.passes import pairs, passes
from grow.program import POINT, STEP, Index
from grow.results import result, store_integer, update_state
from grow.scans import recurrence, search
from grow.transfers import transfers


def let(p):
    name = p.name("a")
    if p.chance(0.5):
        value = real(p, 2)
        p.here.reals.append(value.named(name))
        return f"let {name} = {value.text};"
    type = integer_type(p)
    text = f"let {name} = {integer(p, 2, type)};"
    p.here.integers.append((name, type))
    return text


def variable(p):
    name, type = p.name("v"), integer_type(p)
    text = f"var {name}: {type} = {integer(p, 1, type)};"
    p.here.integers.append((name, type))
    p.here.variables.append((name, type))
    return text


def assign(p):
    (name, type), (other, its_type) = p.pick(*p.here.variables), p.pick(*p.here.variables)
    if other != name and p.chance(0.3):
        return f"({name}, {other}) = ({other}, {its_type}({name}) + {integer(p, 0, its_type)});"
    return f"{name} {p.pick('+=', '=', '*=', '-=')} {integer(p, 1, type)};"


def branch(p):
    return f"if {condition(p, 1)} {block(p)}" + (f" else {block(p)}" if p.chance(0.4) else "")


def each(p):
    with p.scope():
        return f"each {enter_points(p, 2)} {block(p)}"


def enter_points(p, most):
    binders = []
    for _ in p.several("binder", 1, most):
        if binders and (p.chance(0.4) or p.room <= 2):
            continue
        index = new_index(p, p.dim(p.room // p.pick(1, 4, 40, 300) or 1), reads=not p.here.on_host, whole=0.8)
        index = displaced(p, index)
        binders.append(binder(p, index, rate=0.06))
        p.enter(index, POINT)
        p.here.on_host = False
    return ", ".join(binders)


def scan(p):
    with p.scope():
        index = displaced(p, new_index(p))
        p.enter(index, STEP)
        stop = f"if {condition(p, 0)} {{ break; }}" if p.chance(0.15) else ""
        step = assign(p) if p.here.variables else ""
        return f"scan {binder(p, index, 'stages', 'unroll')} {block(p, step + stop)}"


def loop_while(p):
    name, start = p.name("w"), integer(p, 1)
    with p.scope():
        p.here.work, p.here.repeats = 3 * p.here.work, 3 * p.here.repeats
        p.here.integers.append((name, "i32"))
        return f"var {name} = {start} & 3;\nwhile {name} > 0 {block(p, f'{name} -= 1;')}"


def fill_scratch(p, dims, keyword, floats=0.5):
    """Declares scratch, which an `each` or a `grid` fills. What follows may read it, and write it if it is integers."""
    indices = [Index(p.name("i"), dim, dim.text) for dim in dims]
    array = Array(p.name("b"), p.weighted(INTEGERS), tuple(dims), "scratch")
    with p.scope():
        p.here.on_host = False
        for index in indices:
            p.enter(index, POINT)
        if p.chance(floats):
            value = real(p, 2)
            (array.type, array.content), text = stored(p, value), value.text
        else:
            text = integer(p, 2)
    if array.content:
        p.here.produced.append(array)
    else:
        p.here.states.append((array, len(p.here.loops)))
    declaration = f"scratch {array.name}: {array.type}[{', '.join(dim.text for dim in dims)}];"
    binders = ", ".join(binder(p, index, rate=0.04) for index in indices)
    return f"{declaration}\n{keyword} {binders} {{ {array.at(index.name for index in indices)} = {text}; }}"


def scratch(p):
    sizes = [size for size in (3, 8, 16, 40, 128, 200, 700, 4096, 70000) if size <= max(p.room, 3)]
    sizes += [70000] * (p.here.work < 4 and p.budget > 5000)  # Too large for the chip.
    dims = [p.new_dim(p.pick(*sizes), known=1)] + [p.new_dim(p.pick(2, 5, 16), known=1) for _ in range(p.chance(0.2))]
    filled = fill_scratch(p, dims, "each", floats=0.25)
    p.here.preferred = dims
    return f"{filled}\n{rounds(p) if p.chance(0.6) else each(p)}"


def touch(p):
    """Reads or writes a state: from all of a point's threads, or from one."""
    with p.scope():
        loop = None if p.chance(0.25) else enter_points(p, 2)
        found = None if p.chance(0.4) else state_element(p, True)
        value = " + ".join(f"i32({element[0]})" for _ in range(2) if (element := state_element(p, False))) or "1"
        line = f"{found[0]} = {value} + {integer(p, 0)};" if found else store_integer(p, f"{value} + {integer(p, 1)}")
        bin = p.chance(0.2) and state_element(p, False)
        if bin and bin[1] == "i32":
            line = f"atomic {bin[0]} += i32({load_integer(p)[0]});"
    return f"each {loop} {{ {line} }}" if loop else line


def rounds(p):
    """Threads hand values to each other through memory, which takes barriers."""
    with p.scope():
        index = new_index(p, p.new_dim(p.pick(3, 2)), whole=0.8)
        repeats = p.chance(0.6)
        if repeats:
            p.enter(index, STEP)
        lines = [
            f"if {condition(p, 0)} {{ {touch(p)} }}" if p.chance(0.15) else touch(p) for _ in p.several("touch", 2, 3)
        ]
    return "\n".join([f"scan {binder(p, index, 'unroll')} {{", *lines, "}"] if repeats else lines)


def in_place(p):
    """The same, on the point's own row of a parameter."""
    dim, (dims, _) = p.dim(), own_place(p, steps=0)
    p.here.states += [(integer_input(p, [*dims, dim], "i32", "inout"), 0)] * 8
    p.here.preferred = [dim]
    return rounds(p)


@choice_part
def statement(p, is_last):
    nests, loops = p.here.depth < 5 - p.is_brief, may_reduce(p)
    weights = {result: 22, passes: 12 * loops, recurrence: 9 * loops, pairs: 2 * loops, search: 1.5, bounds: 3}
    weights |= {each: 6 * nests * loops, branch: 4 * nests, scan: 4 * nests * loops, loop_while: nests}
    weights |= {
        scratch: 4 * nests * loops,
        in_place: 3 * nests * loops,
        transfers: 5 * (p.room >= 16 and p.here.work < 1000 and len(p.here.loops) < 4),
    }
    weights |= {let: 25 * (not is_last), variable: 15 * (not is_last), assign: 30 * bool(p.here.variables)}
    return p.weighted(weights | {update_state: 150 * p.here.updates})(p)


def block(p, ending=""):
    with p.scope():
        lines = [
            statement(p, False)
            for _ in p.several("statement", 0, p.weighted({0: 30 if p.is_brief else 6, 1: 4, 3: not p.is_brief}))
        ]
        return "\n".join(filter(None, ["{", *lines, statement(p, True), ending, "}"]))
