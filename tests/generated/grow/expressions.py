"""Expressions of every type. An integer one is text: any value will do, since all of its arithmetic is exact."""

from dataclasses import replace

from grow import reals
from grow.arrays import Dim
from grow.choices import choice_part
from grow.loops import binder, displaced, new_index
from grow.memory import INTEGERS, float_input, load_bool, load_integer, load_real, state_element
from grow.program import TERM
from grow.reals import FINITE, MIXED, SPECIAL, Real

FLIPPED = {"i32": "u32", "u32": "i32", "i64": "u64", "u64": "i64"}
INTEGER_FUNCTIONS = (
    "fn gcd(a: i32, b) { var (x, y) = (a & 255, b & 255); while y != 0 { (x, y) = (y, x % y); } return x; }",
    "fn horner(a, b: i32) { var h = a; scan t in b & 7 { h = h * 3 + i32(t); if h > 99 { break; } } return h; }",
    "fn ordered(a, b) { var (lo, hi) = (a, b); if a > b { (lo, hi) = (hi, lo); } assert lo <= hi; return hi - lo; }",
    "fn float_bits(a, b) = bitcast(i32, f32(a) + 0.5) ^ i32(bitcast(u16, bf16(b))) ^ i32(bitcast(i16, f16(a)));",
)
COMPARISONS = ("<", ">", "<=", ">=", "==", "!=")


def integer_type(p):
    return p.weighted({"i32": 8, "i64": 3, "u32": 1, "u64": 1})


def cast(text, type, wanted):
    is_widened = wanted == "i32" and type in ("i8", "i16", "u8", "u16")
    return text if type == wanted or is_widened else f"{wanted}({text})"


def literal(p, type):
    top = 2 ** (int(type[1:]) - (type[0] == "i")) - 1
    return str(p.pick(1, 0, 2, 3, 4, 7, 8, 31, 32, 33, 64, 255, top, top // 2 + 1, *[-1, -3, -8] * (type[0] == "i")))


@choice_part
def loop_over(p, most=2):
    """Enters a reduction's binders. Gives its `for …` and the most terms that it has."""
    binders, count = [], 1
    for _ in range(1 + (most > 1 and p.chance(0.15))):
        index = displaced(p, new_index(p))
        binders.append(binder(p, index, "chunk", "stages", rate=0.07))
        p.enter(index, TERM)
        count *= max(index.dim.size, 1)
    return f"for {', '.join(binders)}" + (f" if {condition(p, 0)}" if p.chance(0.15) else ""), count


def may_reduce(p):
    return not p.here.on_host and p.room > 2 and len(p.here.loops) < 4


# ---- Integers


def integer_leaf(p):
    names = p.here.integers
    kind = p.weighted(
        {
            "load": 10,
            "name": 8 * bool(names),
            "index": 2 * bool(p.indices()),
            "state": 8 * bool(p.all_states),
            "scalar": 1,
        }
    )
    if kind == "name":
        return p.pick(*reversed(names))
    if kind == "index":
        return p.pick(*p.indices()).name, "i64"
    if kind == "scalar" or p.here.on_host:
        type = p.weighted(INTEGERS)
        return p.scalar(type, int(literal(p, type)) % 2 ** (int(type[1:]) - (type[0] == "i"))), type
    return (kind == "state" and state_element(p, False)) or load_integer(p)


def integer_reduction(p, depth, type):
    kind = p.weighted({"sum": 6, "max": 2, "min": 1, "prod": 1, "argmax": 2, "argmin": 1, "count": 1, "reduce": 1})
    with p.scope():
        loop, _ = loop_over(p, 1 if "arg" in kind else 2)
        if "arg" in kind:
            term = exact(p, depth).text if p.chance(0.5) else integer(p, depth, type)
            return cast(f"{kind}({term} {loop})", "i64", type)
        if kind == "count":
            return cast(f"sum({condition(p, depth)} {loop})", "i64", type)
        term = integer(p, depth, type)
    if kind == "reduce":
        merge = p.function(
            p.pick("fn differ(a, b) = a ^ b;", "fn unite(a, b) = a | b;", "fn cross(a, b) = a + b + a * b;")
        )
        return f"reduce({merge}, {type}(0), {type}({term}) {loop})"
    return f"{kind}({term} | 1 {loop})" if kind == "prod" else f"{kind}({term} {loop})"


def integer_operation(p, depth, type):
    a, is_literal = integer(p, depth, type), p.chance(0.35)
    b = literal(p, type) if is_literal else integer(p, p.below(depth + 1), type)
    divisor = (b if b != "0" else "5") if is_literal else f"({b} | 1)"
    kind = p.weighted({"ring": 8, "bits": 3, "order": 3, "divide": 3, "shift": 2, "unary": 2})
    if kind == "divide":
        return p.pick(f"({a} / {divisor})", f"({a} % {divisor})", f"cdiv({a}, {divisor})")
    if kind == "unary":
        narrowed = cast(f"{(narrow := p.weighted(INTEGERS))}({a})", narrow, type)
        return p.pick(f"(-{a})", f"(~{a})", f"abs({a})", narrowed, f"{type}(popcount({a}))", f"{type}(bit_width({a}))")
    if kind == "order":
        return p.pick(f"max({a}, {b})", f"min({a}, {b})", f"clamp({a}, 2, 40)")
    return f"({a} {p.pick(*{'ring': '+-*', 'bits': '&|^', 'shift': ('<<', '>>')}[kind])} {b})"


@choice_part
def integer(p, depth, type="i32"):
    deep = depth > 0
    weights = {"leaf": 3, "operation": 8 * deep, "reduction": 4 * deep * may_reduce(p), "other": 3 * deep}
    kind = p.weighted(weights)
    if kind == "leaf":
        return cast(*integer_leaf(p), type)
    if kind != "other":
        return (integer_operation if kind == "operation" else integer_reduction)(p, depth - 1, type)
    kind = p.pick("select", "select", "widen", "truncate", "bool", "call")
    if kind == "call" and not p.here.on_host:
        arguments = ", ".join(f"i32({integer(p, 0)})" for _ in range(2))
        return cast(f"{p.function(p.pick(*INTEGER_FUNCTIONS))}({arguments})", "i32", type)
    if kind == "call":
        return f"bitcast({type}, {FLIPPED[type]}({integer(p, depth - 1, type)}))"
    if kind == "select":
        a, b = (f"{type}({integer(p, depth - 1, type)})" for _ in range(2))
        return f"({condition(p, 0)} ? {a} : {b})"
    if kind == "widen":
        return cast(integer(p, depth, other := integer_type(p)), other, type)
    return f"{type}({exact(p, depth - 1).text if kind == 'truncate' else condition(p, depth - 1)})"


@choice_part
def condition(p, depth):
    indices, deep = p.indices(), depth > 0
    weights = {
        "integer": 5,
        "index": 5 * bool(indices),
        "real": 3,
        "load": 1,
        "logic": 2,
        "all": 2 * deep * may_reduce(p),
    }
    kind, sign = p.weighted(weights), p.pick(*COMPARISONS)
    if kind == "index":
        i, j = p.pick(*reversed(indices)), p.pick(*indices)
        return p.pick(
            f"({i.name} {sign} {p.pick(0, 1, 5, 32)})",
            f"({i.name} % {p.pick(2, 3, 64)} {sign} 1)",
            f"({i.name} {sign} {j.name}{p.pick('', ' + 1', ' - 3') if i != j else ' / 2 + 2'})",
            f"({i.name} + 1 {sign} {i.dim.text})",
        )
    if kind == "real":
        x = exact(p, depth).text
        return p.pick(f"({x} {sign} 1)", f"({x} {sign} {exact(p, 0).text})", f"isfinite({x})", f"(!isnan({x}))")
    if kind == "logic":
        return f"({p.pick('', '!')}{condition(p, 0)} {p.pick('&&', '||')} {condition(p, depth)})"
    if kind == "all":
        with p.scope():
            loop, _ = loop_over(p)
            return f"{p.pick('any', 'all')}({condition(p, depth - 1)} {loop})"
    if kind == "load":
        return p.scalar("bool", p.below(2)) if p.here.on_host else load_bool(p)
    other = integer(p, 0, integer_type(p)) if p.chance(0.4) else p.pick(1, 0, 3)
    return f"({integer(p, depth, integer_type(p))} {sign} {other})"


# ---- Floats


def settled(p, x):
    """Fit for a function that tells inf from NaN."""
    if x.special != MIXED:
        return x
    text = f"{p.function('fn finite(x) = isfinite(x) ? x : 0;')}({x.text})"
    return replace(x, text=text, lo=min(x.lo, 0), hi=max(x.hi, 0), special=FINITE)


def finite(p, x):
    return settled(p, x.at_least(MIXED)) if x.special else x


def within(p, x, most):
    x = settled(p, x)
    if x.size <= most:
        return x
    return replace(x, text=f"clamp({x.text}, {-most}, {most})", lo=0 if x.lo >= 0 and not x.special else -most, hi=most)


def positive(p, x):
    """Finite, and at least 1/4 for all its error."""
    x = finite(p, x)
    return (
        x if x.lo >= 0.25 and x.absolute < 0.01 else reals.add(reals.magnitude(x), reals.constant(1 + int(9 * x.error)))
    )


def exact(p, depth):
    return settled(p, real(p, depth, must_be_exact=True))


def real_leaf(p, must_be_exact):
    names = [x for x in p.here.reals if x.exact or not must_be_exact]
    kind = p.weighted({"load": 12, "name": 10 * bool(names), "integer": 2, "scalar": 1, "constant": 1})
    if kind == "name":
        return p.pick(*reversed(names))
    if kind == "scalar" or (kind == "load" and p.here.on_host):
        number = p.pick(2, -1, 0.5, 0, 3)
        return reals.constant(number).named(p.scalar(p.pick("f32", "f32", "bf16", "f16"), number))
    if kind == "constant":
        return reals.constant(p.pick(1, 0, 2, -1, 0.5, 3))
    x = load_real(p) if kind == "load" else None
    return x if x and (x.exact or not must_be_exact) else Real(f"f32({integer(p, 0)} % 5)", 0, 4, whole=True)


def dot_of_views(p):
    dim, views = p.dim(), []
    for _ in range(2):
        outer = [index for index in p.indices()[-2:] if not p.chance(0.3)]
        array = float_input(p, [*(index.dim for index in outer), dim])
        views.append(array.content.named(array.at(index.name for index in outer) if outer else array.name))
    dot = p.function("fn dot(a, b) = sum(a[d] * b[d] for d in len(a));")
    return reals.total(f"{dot}({views[0].text}, {views[1].text})", reals.multiply(*views), max(dim.size, 1))


def stencil(p):
    """Neighbouring elements of one array, as a window, a pooling or an interleaved pair has them."""
    indices, step, reach = p.indices()[-2:], p.pick(1, 1, 2, 2, 3, 4), p.pick(1, 2, 3, 4, 8)
    slack = p.pick(reach, reach, 0) if step > reach else reach
    array = float_input(p, [Dim(f"{step} * {i.dim.text} + {slack}", step * i.dim.size + slack) for i in indices])
    total = None
    for _ in p.several("tap", 2, 5):
        places = [p.pick(i.name, i.name, i.name, f"({i.dim.text} - 1 - {i.name})") for i in indices]
        tap = array.content.named(array.at(f"{step} * {place} + {p.below(reach + 1)}" for place in places))
        total = p.pick(reals.add, reals.subtract)(total, tap) if total else tap
    return total


def real_reduction(p, depth, must_be_exact):
    kind = p.weighted({"sum": 8, "max": 3, "min": 1, "prod": 1, "dot": 2})
    if kind == "dot":
        return dot_of_views(p)
    with p.scope():
        loop, count = loop_over(p)
        if kind == "prod":
            return Real(f"prod({condition(p, depth)} ? 1.0 : -1.0 {loop})", -1, 1, whole=True)
        term = real(p, depth, must_be_exact)
    if kind == "sum":
        return reals.total(f"sum({term.text} {loop})", term, count)
    term = settled(p, term)
    return term.named(f"{kind}({term.text} {loop})").at_least(SPECIAL)


def real_function(p, x):
    kind = p.weighted({"exp": 3, "smooth": 3, "growing": 3, "cast": 2, "power": 1})
    if kind == "exp":
        return reals.exponential(within(p, x, 8), p.pick("exp", "exp", "exp2"))
    if kind == "smooth":
        return reals.smooth(p.pick("tanh", "sigmoid", "erf", "sin", "cos"), within(p, x, 100000))
    if kind == "growing":
        return reals.growing(p.pick("sqrt", "rsqrt", "log", "log2", "log1p"), positive(p, x))
    if kind == "cast":
        return reals.convert(within(p, x, 30000), p.pick("bf16", "f16", "f64" if p.is_wide else "f32"))
    x = positive(p, within(p, x, 100))
    if p.chance(0.5):
        return reals.multiply(x, reals.growing("sqrt", x)).named(f"pow({x.text}, 1.5)")
    x = reals.exponential(x := within(p, x, 8))
    return reals.subtract(x, reals.constant(1)).named(x.text.replace("exp", "expm1", 1))


def whole_number(p, depth):
    x, name = exact(p, depth), p.pick("floor", "ceil", "round")
    size = float(int(x.size) + 1)
    text = f"{x.text} / {p.pick(3, 41, positive_whole(p))}" if p.chance(0.5) else x.text
    result = replace(x, text=f"{name}({text})", lo=-size, hi=size, whole=True)
    return replace(result, text=f"({x.text} % 3)", lo=0, hi=3) if x.whole and p.chance(0.15) else result


def positive_whole(p):
    return f"f32({integer(p, 0)} % 7 + 1)"


def real_operation(p, depth, must_be_exact):
    a, b = real(p, depth, must_be_exact), real(p, p.below(depth + 1), must_be_exact)
    kind = p.weighted({"+": 4, "-": 2, "*": 6, "/": 2 * (not must_be_exact), "max": 2, "?": 2, "abs": 1, "fma": 1})
    if kind == "max":
        a, b = settled(p, a), settled(p, b)
        result = reals.either(f"{p.pick('max', 'min')}({a.text}, {b.text})", a, b)
        return replace(result, relative=0, absolute=max(a.error, b.error))
    if kind == "?":
        return reals.either(f"({condition(p, 0)} ? {a.text} : {b.text})", a, b)
    if kind == "abs":
        return p.pick(reals.magnitude, reals.negate)(a)
    if kind == "fma":
        return reals.add(reals.multiply(a, b), a).named(f"fma({a.text}, {b.text}, {a.text})")
    if kind == "/":
        return reals.divide(a, positive(p, b))
    return {"+": reals.add, "-": reals.subtract, "*": reals.multiply}[kind](a, b)


@choice_part
def real(p, depth, must_be_exact=False):
    deep = depth > 0
    weights = {"leaf": 3, "operation": 8 * deep, "reduction": 6 * deep * may_reduce(p), "round": deep}
    kind = p.weighted(
        weights
        | {"function": 2 * deep * (not must_be_exact), "stencil": 2 * deep * bool(p.indices()) * (not p.here.on_host)}
    )
    if kind == "stencil":
        x = stencil(p)
    elif kind == "function":
        x = real_function(p, real(p, depth - 1))
    elif kind == "round":
        x = whole_number(p, depth - 1)
    elif kind != "leaf":
        x = (real_operation if kind == "operation" else real_reduction)(p, depth - 1, must_be_exact)
    if kind == "leaf" or (must_be_exact and not x.exact) or x.size > 1e12:
        return real_leaf(p, must_be_exact)
    return x
