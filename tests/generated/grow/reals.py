"""Float expressions, each with what is known of its value, from which an output's tolerance follows.

Small whole numbers add and multiply exactly in any order. Most data is of that kind, so most tolerances are 0, and one
term lost among thousands shows. Only exact values may be compared, rounded or made integers.
"""

import math
from dataclasses import dataclass, replace

FINITE, SPECIAL, MIXED = range(3)  # The last two may be inf or NaN. In MIXED, a rewrite may exchange those.
EXACT_UP_TO = {"bf16": 2**8, "f16": 2**11, "f32": 2**24, "f64": 2**24}
ROUNDING = {"bf16": 2**-8, "f16": 2**-11, "f32": 2**-24, "f64": 2**-53}
FLUSHED = 2e-38


@dataclass(frozen=True)
class Real:
    """A finite value lies from lo to hi, and is computed to within `relative` times its size, plus `absolute`."""

    text: str
    lo: float
    hi: float
    whole: bool = False
    special: int = FINITE
    relative: float = 0
    absolute: float = 0
    type: str = "f32"  # That arithmetic on it has.

    @property
    def size(self):
        return max(-self.lo, self.hi)

    @property
    def error(self):
        return self.relative * self.size + self.absolute

    @property
    def exact(self):
        return not self.relative and not self.absolute

    def named(self, text):
        return replace(self, text=text)

    def at_least(self, special):
        return replace(self, special=max(self.special, special))


def constant(number):
    return Real(f"f32({number})", number, number, whole=number == int(number))


def either(text, a, b):
    """What holds for both."""
    return Real(
        text,
        min(a.lo, b.lo),
        max(a.hi, b.hi),
        a.whole and b.whole,
        max(a.special, b.special),
        max(a.relative, b.relative),
        max(a.absolute, b.absolute),
        max(a.type, b.type),
    )


def rounded(x, times=1):
    if x.whole and x.exact and x.size <= EXACT_UP_TO[x.type]:
        return x
    return replace(x, whole=False, relative=x.relative + times * ROUNDING[x.type], absolute=x.absolute + FLUSHED)


def negate(x):
    return replace(x, text=f"(-{x.text})", lo=-x.hi, hi=-x.lo)


def magnitude(x):
    return replace(x, text=f"abs({x.text})", lo=max(0, x.lo, -x.hi), hi=x.size)


def add(a, b):
    result = replace(either(f"({a.text} + {b.text})", a, b), lo=a.lo + b.lo, hi=a.hi + b.hi)
    if min(a.lo, b.lo) >= 0:
        return rounded(replace(result, absolute=a.absolute + b.absolute))
    return rounded(replace(result, relative=0, absolute=a.error + b.error))


def subtract(a, b):
    return add(a, negate(b)).named(f"({a.text} - {b.text})")


def multiply(a, b):
    corners = [x * y for x in (a.lo, a.hi) for y in (b.lo, b.hi)]
    result = replace(
        either(f"({a.text} * {b.text})", a, b),
        lo=max(min(corners), 0) if a.text == b.text else min(corners),
        hi=max(corners),
        special=MIXED if a.special or b.special else FINITE,
        relative=a.relative + b.relative + a.relative * b.relative,
        absolute=a.absolute * (b.size + b.error) + b.absolute * (a.size + a.error),
    )
    # A factor that is moved out of a sum is rounded in the other's type.
    return rounded(replace(result, type=min(a.type, b.type)), 2) if a.type != b.type else rounded(result)


def divide(a, b):
    """For a finite b that is well above 0."""
    relative = 2 * (b.relative + b.absolute / b.lo) + 4 * ROUNDING[b.type]
    return multiply(a, Real("", 1 / b.hi, 1 / b.lo, relative=relative, type=b.type)).named(f"({a.text} / {b.text})")


def total(text, term, count):
    """A sum of up to `count` terms, in any order."""
    result = replace(term, text=text, lo=min(0, term.lo * count), hi=max(0, term.hi * count))
    if term.lo >= 0:
        return rounded(replace(result, absolute=term.absolute * count), count + 2)
    result = rounded(replace(result, relative=0, absolute=term.error * count), count + 2)
    return replace(result, relative=0, absolute=result.error)


def convert(x, type):
    """For f16, x must be exact or well inside the range."""
    result = replace(x, text=f"{type}({x.text})", type="f64" if type == "f64" else "f32")
    if type == "f64" or (x.whole and x.exact and x.size <= EXACT_UP_TO[type]):
        return result
    grown = ROUNDING[type] * x.size
    result = replace(result, lo=x.lo - grown if x.lo < 0 else x.lo * (1 - ROUNDING[type]), hi=x.hi + grown)
    absolute = x.absolute + (2**-24 if type == "f16" else FLUSHED)
    return replace(result, whole=False, relative=x.relative + ROUNDING[type], absolute=absolute)


def approximate(name, x, lo, hi, relative=0, absolute=0):
    """A math function, with the language's bound on top of what its argument's error causes."""
    own = 1e-5 if x.type == "f32" else 1e-14
    return Real(f"{name}({x.text})", lo, hi, False, x.special, relative + own, absolute + FLUSHED, x.type)


def exponential(x, name="exp"):
    base = math.e if name == "exp" else 2
    lo = 0 if x.special else base ** max(x.lo, -200)
    return approximate(name, x, lo, base**x.hi, relative=math.expm1(min(x.error + 2e-7 * x.size, 50)))


def smooth(name, x):
    """One whose values lie from -1 to 1, and whose slope is below 2."""
    return approximate(name, x, 0 if name == "sigmoid" else -1, 1, absolute=2 * x.error + 2e-6)


def growing(name, x):
    """A root or a logarithm, of an x of at least 1/4."""
    function = {"sqrt": math.sqrt, "rsqrt": lambda v: v**-0.5, "log": math.log, "log2": math.log2, "log1p": math.log1p}
    lo, hi = sorted(map(function[name], (x.lo, x.hi)))
    share = 2 * (x.relative + x.absolute / x.lo)
    if "log" in name:
        return approximate(name, x, lo, hi, absolute=share + 2e-6)
    return approximate(name, x, 0 if x.special else lo, hi, relative=share)
