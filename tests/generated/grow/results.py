"""Statements that hand a value to the caller."""

from grow import reals
from grow.arrays import between, fixed
from grow.choices import choice_part
from grow.expressions import condition, integer, integer_type, real, settled
from grow.memory import INTEGERS, integer_input, new_state, state_element, store
from grow.program import POINT


def store_integer(p, text):
    return store(p, text, p.weighted(INTEGERS) if p.chance(0.3) else "i32")


def update_state(p):
    element, type = (not p.chance(0.25) and state_element(p, True)) or new_state(p)
    value = integer(p, 2, type if type in ("u32", "u64") else "i32")
    return f"{element} {p.pick('=', '+=', '+=', '-=', '*=')} {value};"


def atomic(p):
    bins = p.pick(fixed(1), fixed(7), fixed(300), p.new_dim(p.pick(5, 64, 5000), known=0))
    where = [f"{integer(p, 1)} % {bins.text}" if bins.size > 1 else "0"]
    if p.chance(0.35):
        value, sign = real(p, 1), p.pick("+=", "+=", "-=", "max=", "min=")
        start = reals.Real("", 0, 3, whole=True)
        if sign in ("+=", "-="):
            content = reals.total(
                "", reals.either("", reals.negate(value), reals.either("", value, start)), p.here.work * 4
            )
        else:
            value = settled(p, value)
            content = reals.either("", reals.convert(value, "f32"), start)
        array = p.array(value.type, [bins], "inout", between(0, 3), content, plain=True)
        return f"atomic {array.at(where)} {sign} {value.text};"
    type = p.pick("i32", "i32", "u32", *("i64", "u64") * p.is_wide)
    array = integer_input(p, [bins], type, "inout")
    return (
        f"atomic {array.at(where)} {p.pick('+=', '+=', '-=', 'min=', 'max=', '&=', '|=', '^=')} {integer(p, 1, type)};"
    )


def take_slot(p):
    """Points take the slots in any order."""
    count = p.array("i32", [fixed(1)], "inout", between(0, 0))
    slots = p.array("i32", [fixed(p.here.work * 4)], "out", plain=True)
    slots.unordered, slot = True, p.name("slot")
    return f"let {slot} = atomic {count.name}[0] += 1;\n{slots.name}[{slot}] = {integer(p, 1)};"


@choice_part
def result(p):
    many = bool(p.indices(POINT))
    weights = {"real": 30, "integer": 18, "state": 16 + 30 * bool(p.all_states), "bool": 2, "atomic": 8, "slot": many}
    kind = p.weighted(weights | {"print": 2 * (p.here.work < 100)})
    if kind == "real":
        return store(p, real(p, 2))
    if kind == "integer":
        type = integer_type(p)
        return store(p, integer(p, 2, type), type if p.chance(0.7) else p.weighted(INTEGERS))
    if kind == "bool":
        return store(p, condition(p, 2), "bool")
    if kind == "print":
        return f'print("seen", {integer(p, 1, integer_type(p))}, {condition(p, 0)});'
    return {"state": update_state, "atomic": atomic, "slot": take_slot}[kind](p)
