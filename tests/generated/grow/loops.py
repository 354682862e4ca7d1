"""Ranges, schedule words and subscripts."""

from dataclasses import replace

from grow.arrays import Dim, between, fixed, offsets, with_wild
from grow.choices import choice_part
from grow.program import Index


def index_array(p, dims, fill, most=None):
    """Where the greatest value is given, the type may be narrow."""
    is_small = most is not None and most < 128
    type = p.weighted({"i32": 8, "i64": 2, "u8": is_small, "i16": is_small, "u16": is_small})
    return p.array(type, dims, fill=with_wild(fill) if p.has_wild_indices and type[0] == "i" else fill, plain=True)


def host_range(p, dim):
    n = dim.text
    if p.chance(0.5):
        lo, hi = (p.scalar(p.pick("i32", "i64"), p.below(dim.size + 1)) for _ in range(2))
        return p.pick(hi, f"{lo}..{n}", f"{lo}..{hi}")
    return p.pick(f"1..{n}", f"{n} - 1", f"{n} / 3..{n} - 1", f"{n} / 4 * 4", f"8..{n}", f"min({n}, 20)")


def moving_range(p, dim, outer):
    n, i, width = dim.text, outer.name, p.pick(1, 3, 16, 70)
    upto = f"{i} + 1" if dim == outer.dim else f"min({i} + 1, {n})"
    return p.pick(
        upto,
        f"{i}..{n}",
        f"max({i} + 1 - {width}, 0)..{upto}",
        f"min({i}, {n})",
        f"max({i} - {width}, 0)..min({i} + {width}, {n})",
        f"{i} * 7 % ({n} + 1)..{n}",
        f"{i} / {width} * {width}..min(({i} / {width} + 1) * {width}, {n})",
        f"min(2 * {i}, {n})",
        f"{n} - {i}",
    )


def loaded_range(p, dim, outer):
    dims, where = ([outer.dim], [outer.name]) if outer else ([fixed(1)], ["0"])
    hi = index_array(p, dims, between(0, dim.size), dim.size).at(where)
    return f"{index_array(p, dims, between(0, dim.size)).at(where)}..{hi}" if p.chance(0.3) else hi


@choice_part
def new_index(p, dim=None, reads=True, whole=0.65):
    """Only if `reads` may its range come from an array."""
    dim, name = dim or p.dim(), p.name("i")
    if not p.chance(1 - whole):
        return Index(name, dim, dim.text)
    outer = p.pick(*reversed(p.indices())) if p.indices() else None
    nested = bool(outer)
    kind = p.weighted(
        {"host": 3, "moving": 3 * nested, "blocks": nested, "loaded": 2 * reads, "runs": 3 * nested * reads}
    )
    if kind == "runs":
        start = index_array(p, [outer.dim.plus(1)], offsets(dim.size, p.pick(1, 1, 8))).name
        return Index(name, dim, f"{start}[{outer.name}]..{start}[{outer.name} + 1]", outer)
    if kind == "blocks":
        width = p.pick(2, 8, 50, p.scalar("i32", -(-dim.size // max(outer.dim.size, 1))))
        return Index(name, dim, f"{outer.name} * {width}..min(({outer.name} + 1) * {width}, {dim.text})", outer)
    if kind == "host":
        return Index(name, dim, host_range(p, dim))
    return Index(name, dim, (moving_range if kind == "moving" else loaded_range)(p, dim, outer))


@choice_part
def displaced(p, index):
    """Maybe with its range moved below 0 or past 32 bits. Each use moves it back."""
    if not p.chance(0.08 * p.oddness):
        return index
    amount = p.pick(-3, -1000, 16, 2**31 - 5, -(2**31) - 5, 2**32 - 8, 2**40 + 1)
    shift = p.pick(f"i64({amount})", p.scalar("i64", amount))
    lo, _, hi = index.range.rpartition("..")
    declared = f"{index.name} in i64({lo or 0}) + {shift}..i64({hi}) + {shift}"
    return replace(index, name=f"({index.name} - {shift})", declared=declared)


@choice_part
def binder(p, index, *words, rate=0.1):
    """With any of `tile` and these schedule words."""
    counts = {
        "tile": (4, 1, 2, 8, 16, 32, 64, 128, 256, 1024, 8192),
        "chunk": (16, 0, 1, 3, 64, 100, 1000),
        "stages": (2, 1, 3, 4),
        "batch": (2, 1, 3, 32),
        "unroll": (2, "", "", 3, 8),
    }
    text = index.declared or f"{index.name} in {index.range}"
    for word in ("tile", *words):
        # With `stages` each point takes a block, which is slow to simulate.
        if p.chance(rate * p.wordiness) and (word != "stages" or p.here.work < 1000):
            text += f" {word} {p.pick(*counts[word])}".rstrip()
    return text


@choice_part
def subscript(p, index, rate=0.15):
    """One inside the index's own dimension: its text, and the index if no two of its values give the same."""
    i, n = index.name, index.dim.text
    if not p.chance(rate * p.oddness):
        return i, index
    if p.chance(0.4):
        return p.pick(f"{n} - 1 - {i}", f"({i} + 1) % {n}"), index
    if p.chance(0.3) and not p.here.on_host:
        return index_array(p, [index.dim], between(0, index.dim.size - 1), index.dim.size).at([i]), None
    return p.pick(f"max({i} - 1, 0)", f"min({i} + 1, {n} - 1)", f"{i} / 2", f"{i} & -4", "0", f"{n} - 1"), None


@choice_part
def window(p):
    """The shape of an array to load from here, and the subscripts."""
    indices = p.indices()
    if len(indices) > 1 and p.chance(0.4):
        indices = [index for index in indices if not p.chance(0.2 if index is indices[-1] else 0.5)]
    indices = indices[-4:]
    if len(indices) > 1 and p.chance(0.15):
        indices.append(indices.pop(p.below(len(indices) - 1)))
    axes = [(index.dim, subscript(p, index)[0]) for index in indices]
    twist = p.weighted({"": 30 / p.oddness, "padded": 3, "spaced": 1, "component": 2, "flat": 2, "sliding": 2})
    if not axes or twist == "component":
        count = p.pick(1, 2, 3, 4, 4, 8)
        axes.append((fixed(count), str(p.below(count))))
    elif twist == "padded":
        place, extra = p.below(len(axes)), p.pick(1, 2, 4, 8)
        axes[place] = axes[place][0].plus(extra), f"({axes[place][1]}) + {p.below(extra + 1)}"
    elif twist == "spaced":
        dim, text = axes.pop()
        axes.append((Dim(f"2 * {dim.text}", 2 * dim.size), f"2 * ({text}) + {p.below(2)}"))
    elif twist and len(axes) > 1:
        (inner, j), (outer, i) = axes.pop(), axes.pop()
        flat = Dim(f"{outer.text} * {inner.text}", outer.size * inner.size), f"({i}) * {inner.text} + ({j})"
        sliding = Dim(f"{outer.text} + {inner.text}", outer.size + inner.size), f"({i}) + ({j})"
        axes.append(flat if twist == "flat" else sliding)
    return tuple(dim for dim, _ in axes), [text for _, text in axes]
