"""Grids whose memory does not follow their loops: columns, rows of odd lengths or several axes, and records."""

from grow.expressions import condition, integer
from grow.loops import binder, new_index
from grow.memory import INTEGERS, integer_input
from grow.program import POINT, TERM


def enter(p, dim, kind):
    index = new_index(p, dim, reads=False, whole=0.93)
    text = binder(p, index, rate=0.02)
    p.enter(index, kind)
    return index, text


def two_passes(p, points, terms, order):
    """A reduction of each point's elements, and then a pass that stores them."""
    with p.scope():
        row = [enter(p, dim, TERM) for dim in terms]
        indices = order([index for index, _ in points], [index for index, _ in row])
        dims, where, first = [index.dim for index in indices], [index.name for index in indices], row[0][0]
        x = integer_input(p, dims).at(where)
        gain = integer_input(p, [first.dim]).at([first.name])
        weights = [p.pick(gain, gain, first.name, "3", integer(p, 0)) for _ in range(2)]
    over, total = ", ".join(text for _, text in row), p.name("r")
    y = p.array(p.weighted(INTEGERS), dims, "out").at(where)
    return f"""grid {", ".join(text for _, text in points)} {{
let {total} = {p.pick("sum", "max")}(i32({x}) * i32({weights[0]}) for {over});
each {over} {{ {y} = (i32({x}) - {total}) * i32({weights[1]}); }}
}}"""


def columns(p):
    points = [enter(p, p.new_dim(size), POINT) for size in p.pick([], [2]) + [p.pick(20, 36, 67, 132, 260)]]
    return two_passes(p, points, [p.new_dim(p.size(p.room + 8))], lambda outer, row: [*outer[:-1], *row, outer[-1]])


def nested_rows(p):
    points = [enter(p, p.new_dim(p.pick(2, 5)), POINT)]
    terms = [p.new_dim(p.size(most)) for most in p.pick((9, 136), (9, 9, 16), (40, 24))]
    place = p.pick(0, 0, 1, len(terms) - 1)
    return two_passes(p, points, terms, lambda outer, row: row[:place] + outer + row[place:])


def odd_rows(p):
    """Many short ones, or a few long ones."""
    length = p.pick(1, 2, 3, 4, 5, 7, 12, 17, 33, 63, 515, 1024, 1031, 2061)
    counts = p.pick([], [], [2]) + [p.pick(4200, 9001) // length + 1]
    points = [enter(p, p.new_dim(count), POINT) for count in counts]
    return two_passes(p, points, [p.new_dim(length)], lambda outer, row: outer + row)


def short_side(p):
    """A transpose, or a product of two arrays' rows."""
    sizes = [p.pick(1, 2, 3, 5, 8, 35), p.pick(67, 130, 257)][:: p.pick(1, -1)]
    (i, rows), (j, columns) = (enter(p, p.new_dim(size), POINT) for size in sizes)
    y = p.array("i32", [j.dim, i.dim], "out").at([j.name, i.name])
    if p.chance(0.5):
        return f"grid {rows}, {columns} {{ {y} = i32({integer_input(p, [i.dim, j.dim]).at([i.name, j.name])}); }}"
    k, terms = enter(p, p.new_dim(p.pick(128, 131, 144)), TERM)
    a, b = (integer_input(p, [side.dim, k.dim]).at([side.name, k.name]) for side in (i, j))
    return f"grid {rows}, {columns} {{ {y} = sum(i32({a}) {p.pick('*', '^')} i32({b}) for {terms}); }}"


def records(p):
    """The fields' loop stands before or after the points', or is written out."""
    fields, count = p.new_dim(p.pick(3, 3, 5, 2, 6, 7), known=1), p.new_dim(p.pick(100, 129, 257, 31, 1027))
    form = p.pick("before", "after", "listed")
    loops = [enter(p, dim, POINT) for dim in {"before": [fields, count], "after": [count, fields]}.get(form, [count])]
    names = {index.dim: index.name for index, _ in loops}
    updates = p.chance(0.3)
    y = (
        integer_input(p, [count, fields], "i32", "inout")
        if updates
        else p.array(p.weighted(INTEGERS), [count, fields], "out")
    )
    places = [names[fields]] if fields in names else [str(k) for k in range(fields.size - p.chance(0.1))]
    body = " ".join(
        f"{y.at([names[count], place])} {'+' * updates}= {integer(p, 0)};" for place in places[:: p.pick(1, -1)]
    )
    body = f"if {condition(p, 0)} {{ {body} }}" if p.chance(0.25) else body
    return f"grid {', '.join(text for _, text in loops)} {{ {body} }}"


def pooled(p):
    """A count, and then a sum down each column."""
    batch, batches = enter(p, p.new_dim(p.pick(2, 3)), POINT)
    with p.scope():
        term, terms = enter(p, p.new_dim(p.size(70)), TERM)
        keep = condition(p, 0)
    with p.scope():
        column, columns = enter(p, p.new_dim(p.size(136)), POINT)
    x = integer_input(p, [batch.dim, term.dim, column.dim]).at([batch.name, term.name, column.name])
    y, count = p.array("i32", [batch.dim, column.dim], "out").at([batch.name, column.name]), p.name("r")
    return f"""grid {batches} {{
let {count} = sum(i32(1) for {terms} if {keep});
each {columns} {{ {y} = sum(i32({x}) for {terms} if {keep}) * {count}; }}
}}"""


def layout(p):
    with p.scope():
        p.here.on_host = False
        return p.pick(columns, nested_rows, nested_rows, odd_rows, odd_rows, short_side, records, records, pooled)(p)
