"""Subscripts that the prover may or may not see to be in range, and faults."""

from grow.expressions import condition, integer, integer_type, literal
from grow.loops import binder, new_index
from grow.memory import integer_input
from grow.program import TERM
from grow.results import store_integer


def position(p, depth):
    """Arithmetic on indices, of the kinds that range analysis follows."""
    with p.part("position"):
        names = [index.name for index in reversed(p.indices())] + [index.dim.text for index in p.indices()[-1:]]
        if depth == 0 or not p.chance(0.8):
            return f"i64({p.pick(*names) if names and not p.chance(0.25) else integer(p, 0, integer_type(p))})"
        a, b, c = position(p, depth - 1), position(p, 0), p.pick(1, 2, 3, 8, -1, -2)
        forms = [f"({a} + {c})", f"({a} - {b})", f"({a} + {b})", f"({a} * {c})", f"({a} / {c})", f"({a} % {c * 4})"]
        forms += [f"min({a}, {b})", f"max({a}, {c})", f"({a} >> 1)", f"({a} & {c * 7})", f"abs({a})", f"({b} - {a})"]
        forms += [
            f"i64({p.pick('i32', 'u8', 'i8', 'u32')}({a} * {p.pick(1, 100, 1 << 30)}))",
            f"({a} + {literal(p, 'i64')})",
        ]
        return p.pick(*forms, f"({a} > {c} ? {a} : {b})", f"cdiv({a}, {c})")


def access(p, may_fault):
    dim = p.pick(*(index.dim for index in p.indices()), p.new_dim(p.pick(1, 10, 300)))
    n, x, at = dim.text, integer_input(p, [dim], "i32").name, position(p, 2)
    if may_fault:
        return p.pick(
            f"{x}[{at}]",
            f"({at} < {n} ? {x}[{at}] : 1)",
            f"({at} >= 0 && {at} <= {n} ? {x}[{at}] : 1)",
            f"{x}[min({at}, {n} - 1)]",
            f"i32(1000 / {at})",
        )
    return p.pick(
        f"({at} >= 0 && {at} < {n} ? {x}[{at}] : 1)",
        f"({at} < 0 || {at} >= {n} ? 1 : {x}[{at}])",
        f"{x}[clamp({at}, 0, {n} - 1)]",
        f"{x}[{at} % {n}]",
        f"i32({at} {p.pick('<', '<=', '==', '>')} {position(p, 1)})",
        f"i32({at})",
    )


def bounds(p):
    may_fault = p.chance(0.4)
    p.faults |= may_fault
    if may_fault and p.chance(0.15):
        return p.pick(f"assert {condition(p, 1)};", store_integer(p, f"aligned({position(p, 1)}, 2)"))
    if not p.chance(0.5):
        return store_integer(p, access(p, may_fault))
    with p.scope():
        index = new_index(p)
        p.enter(index, TERM)
        test = f" if {condition(p, 0)}" if p.chance(0.3) else ""
        total = f"sum({access(p, may_fault)} for {binder(p, index, 'chunk')}{test})"
    return store_integer(p, total)
