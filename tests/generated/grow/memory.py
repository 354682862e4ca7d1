"""Loads, and stores that cannot race."""

from dataclasses import replace

import numpy as np

from grow import reals
from grow.arrays import any_bits, between, fixed, uniform, with_specials
from grow.choices import choice_part
from grow.loops import subscript, window
from grow.program import POINT, STEP
from grow.reals import Real

INTEGERS = {"i32": 10, "i64": 3, "u8": 2, "i8": 2, "i16": 1, "u16": 1, "u32": 2, "u64": 1}


def float_type(p):
    return p.weighted({"f32": 6, "bf16": 3, "f16": 1, "f64": 5 * p.is_wide})


@choice_part
def float_input(p, dims, type=None, specials=True):
    type = type or float_type(p)
    lo, hi, whole = p.pick(
        (-3, 3, True), (-3, 3, True), (0, 2, True), (-2, 2, False), (0.25, 2, False), (1, 5, True), (-100, 100, True)
    )
    content = Real("", lo, hi, whole, type="f64" if type == "f64" else "f32")
    fill = (between if whole else uniform)(lo, hi)
    if specials and p.has_specials and p.chance(0.5):
        fill = with_specials(fill, p.pick([-np.inf], [np.nan], [np.inf], [-np.inf, np.inf, np.nan]))
        content = content.at_least(reals.SPECIAL)
    return p.array(type, dims, fill=fill, content=content)


@choice_part
def integer_input(p, dims, type=None, access=""):
    type = type or p.weighted(INTEGERS)
    small = between(0 if type[0] == "u" else -4, 9)
    return p.array(type, dims, access, any_bits(type) if p.chance(0.4) else small)


def load(p, kind, make):
    """From an earlier input of the same kind and shape, or else from a new one."""
    dims, subscripts = window(p)
    old = [array for its_kind, array in p.inputs if its_kind == kind and array.dims == dims]
    if not old or p.chance(0.3):
        old = [make(p, dims)]
        p.inputs.append((kind, old[0]))
    array = p.pick(*old)
    return array, array.at(subscripts)


def load_integer(p):
    array, text = load(p, "integer", integer_input)
    return text, array.type


def load_bool(p):
    return load(p, "bool", lambda p, dims: p.array("bool", dims, fill=between(0, 1)))[1]


def load_real(p):
    if p.here.produced and p.chance(0.7):
        array = p.pick(*reversed(p.here.produced))
        if subscripts := fit(p, array, 0.2):
            return array.content.named(array.at(text for text, _ in subscripts))
    array, text = load(p, "real", float_input)
    return array.content.named(text)


def fit(p, array, rate):
    """Subscripts for an array that exists, from the indices in scope, or None."""
    subscripts, free = [], p.indices()
    for dim in array.dims:
        matching = [index for index in free if index.dim == dim]
        if matching:
            free.remove(matching[0])
            subscripts.append(subscript(p, matching[0], rate))
        elif dim.size:
            subscripts.append((p.pick("0", f"{dim.text} - 1", f"{dim.text} / 2"), None))
        else:
            return None
    return subscripts


@choice_part
def state_element(p, writes):
    """An element of an array that the kernel reads and writes, and its type; or None."""
    if not p.all_states:
        return None
    array, depth = p.pick(*reversed(p.all_states))
    for rate in (0.3, 0):
        subscripts = fit(p, array, rate)
        if subscripts and p.claim(array, subscripts, depth, writes):
            return array.at(text for text, _ in subscripts), array.type
    return None


@choice_part
def own_place(p, steps=0.8):
    """A shape, and subscripts that no other point has. With the chance `steps`, no other step has them either."""
    indices = [loop.index for loop in p.here.loops if loop.kind == POINT or (loop.kind == STEP and p.chance(steps))]
    for parent in [index.parent for index in indices if index.parent in indices and not p.chance(0.3)]:
        indices = [index for index in indices if index != parent]
    if len(indices) > 1 and p.chance(0.1):
        indices.reverse()
    dims = [index.dim for index in indices]
    subscripts = [(f"{i.dim.text} - 1 - {i.name}" if p.chance(0.06) else i.name, i) for i in indices]
    if not dims or p.chance(0.05):
        dims.append(fixed(p.pick(1, 2, 4)))
        subscripts.append((str(p.below(dims[-1].size)), None))
    return dims, subscripts


def new_state(p):
    dims, subscripts = own_place(p, steps=0.5)
    array = integer_input(p, dims, access="inout")
    p.claim(array, subscripts, 0, True)
    p.states.append((array, 0))
    return array.at(text for text, _ in subscripts), array.type


def stored(p, value):
    """A type to store it in, and what that then holds."""
    type = float_type(p) if value.exact or p.chance(0.3) else value.type
    type = "f32" if type == "f16" and value.size > 6e4 else type
    content = reals.convert(value, type)
    if value.exact and not content.exact:  # Outside a sum, everyone rounds alike.
        content = replace(content, relative=0, absolute=0)
    return type, content


@choice_part
def store(p, value, type=None):
    """To a new array. The value is a Real, or else text that `type` takes."""
    dims, subscripts = own_place(p)
    where = [text for text, _ in subscripts]
    if not isinstance(value, Real):
        return f"{p.array(type, dims, 'out').at(where)} = {value};"
    if p.chance(0.15):
        content = reals.total("", reals.either("", value, Real("", 0, 3, True)), p.here.repeats + 1)
        array = p.array(value.type, dims, "inout", between(0, 3), content)
        return f"{array.at(where)} += {value.text};"
    type, content = stored(p, value)
    return f"{p.array(type, dims, 'out', content=content).at(where)} = {value.text};"
