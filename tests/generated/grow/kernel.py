"""A kernel's body, and the whole file."""

import re

from grow.choices import choice_part
from grow.layouts import layout
from grow.loops import binder, new_index
from grow.memory import integer_input, state_element, store
from grow.passes import pairs, passes
from grow.products import attention, matmul
from grow.program import POINT, SIZES, STEP, Program
from grow.results import atomic, result
from grow.scans import recurrence, search
from grow.statements import block, each, enter_points, fill_scratch, let
from grow.transfers import transfers

OPTIONAL_PASSES = [
    "fold",
    "share",
    "dce",
    "flatten-ifs",
    "hoist",
    "fuse-grids",
    "batch-scans",
    "reduce-scans",
    "fuse-passes",
    "shape-products",
    "place-checks",
    "split-reductions",
    "unroll-scans",
    "parallel-scans",
    "contract-fma",
]


def grid(p):
    with p.scope():
        binders = "" if p.chance(0.06) else enter_points(p, 3) + " "
        dims = [index.dim for index in p.indices(POINT)]
        p.here.on_host = False
        text = f"grid {binders}{block(p)}"
    p.here.preferred = dims or p.here.preferred
    return text


def on_tensor_cores(p):
    with p.scope():
        return p.pick(matmul, matmul, attention)(p)


def through_scratch(p):
    with p.scope():
        dims = []
        for _ in p.several("axis", 1, 2):
            dims.append(p.dim(p.room // p.pick(1, 8, 100) or 1))
            p.here.work *= max(dims[-1].size, 1)
    p.here.preferred = dims
    return "\n".join(
        [
            fill_scratch(p, dims, "grid"),
            *(grid_over(p, dims[: 1 + p.below(2)]) for _ in p.several("grid", 1, 2 - p.is_brief)),
        ]
    )


def on_one_state(p):
    """Grids and steps that read and write one array, which may or may not keep them from fusing."""
    with p.scope():
        dims = [p.new_dim(p.size(60)) for _ in p.several("axis", 1, 2)]
        count = [p.new_dim(p.pick(3, 2, 5), known=0.4)] if p.chance(0.6) else []
        lines, is_scratch = [], p.chance(0.4)
        if is_scratch:
            parts = [p.new_dim(p.pick(2, 3), known=1)] if p.chance(0.3) else []
            lines.append(fill_scratch(p, dims + parts, "grid", floats=0))
        else:
            array = integer_input(p, count * p.chance(0.5) + dims, "i32", "inout")
            array.flat = not array.strided and p.chance(0.3)
            p.here.states.append((array, 0))
        p.here.states += p.here.states[-1:] * 3
        p.here.preferred, p.here.updates = dims, True
        with p.scope():
            for dim in count:
                index = new_index(p, dim, reads=False, whole=0.8)
                p.enter(index, STEP)
                lines.append(f"scan {binder(p, index, 'batch', 'unroll', rate=0.15)} {{")
            lines += [*(grid_over(p, dims) for _ in p.several("grid", 2 - len(count), 2)), *"}" * len(count)]
        return "\n".join([*lines, grid_over(p, dims, copy_state)] if is_scratch else lines)


def copy_state(p):
    element = state_element(p, False)
    return f"{{ {store(p, element[0] if element else '0', 'i32')} }}"


def grid_over(p, dims, make=block):
    if make is block and p.chance(0.2):
        return grid(p)
    with p.scope():
        binders = []
        for dim in dims:
            index = new_index(p, dim, reads=False, whole=0.92)
            binders.append(binder(p, index, rate=0.03))
            p.enter(index, POINT)
        p.here.on_host = False
        return f"grid {', '.join(binders)} {make(p)}"


def lopsided(p):
    """Few points with long rows, or very many points: the shapes that are split, chained, tabulated or gathered."""
    with p.scope():
        few = p.new_dim(p.pick(1, 2, 3, 9))
        sizes = [size for group in SIZES for size in group if size * few.size <= p.room]
        long = p.new_dim(p.pick(*sizes[-5:]) if sizes else 2, known=0.1)
        outer, p.here.preferred = p.pick((few, [long]), (few, [long]), (long, [few]))
        index = new_index(p, outer, reads=False, whole=0.9)
        p.enter(index, POINT)
        p.here.on_host = False
        p.budget, budget = 2 * few.size * max(long.size, 1), p.budget
        body = p.pick(
            *(
                result,
                passes,
                recurrence,
                *(transfers, each) * (outer is few),
                *(atomic, search, pairs) * (outer is long),
            )
        )(p)
        p.budget = budget
        return f"grid {binder(p, index, rate=0.03)} {{\n{body}\n}}"


def host_values(p):
    """The launcher computes them."""
    require = (
        f"require {p.dims[0].text} {p.pick('>= 0', '< 1000000', '% 2 == 0')};\n" if p.dims and p.chance(0.3) else ""
    )
    return f"{require}{let(p)}\n{grid(p)}"


def steps(p):
    with p.scope():
        index = new_index(p, p.new_dim(p.pick(3, 1, 2, 5, 9, 0), known=0.4), reads=False, whole=0.8)
        p.enter(index, STEP)
        return f"scan {binder(p, index, 'batch', 'unroll', rate=0.2)} {body(p)}"


def branch(p):
    tests = [p.scalar("bool", 1 - p.below(2))] + [f"{index.name} % 2 == 0" for index in p.indices()]
    tests += [f"{dim.text} > 8" for dim in p.dims[:1]]
    return f"if {p.pick(*tests)} {body(p)}" + (f" else {body(p)}" if p.chance(0.3) else "")


@choice_part
def host_statement(p):
    nests = len(p.here.loops) < 2 and p.here.depth < 3
    weights = {
        grid: 62,
        on_tensor_cores: 7 if p.is_brief else 14,
        through_scratch: 50 if p.here.loops else 6,
        steps: 12 * nests,
        branch: 2 * nests,
        layout: 9,
    }
    return p.weighted(weights | {on_one_state: 8 * nests, lopsided: 6 + 40 * (p.budget > 10000), host_values: 4})(p)


def body(p):
    with p.scope():
        lines = [host_statement(p) for _ in p.several("host", 1, 1 if p.is_brief else p.weighted({1: 8, 2: 3, 3: 1}))]
        return "\n".join(["{", *lines, "}"])


def indented(text):
    lines, depth = [], 0
    for line in text.splitlines():
        lines.append("  " * (depth - line.startswith("}")) + line)
        depth += line.count("{") - line.count("}")
    return "\n".join(lines) + "\n"


def prune(p, text):
    """Drops the parameters that the body does not name. A dimension that no shape names becomes a scalar."""
    words = set(re.findall(r"\w+", text))
    p.arrays = [array for array in p.arrays if array.name in words]
    shaped = set(re.findall(r"\w+", " ".join(dim.text for array in p.arrays for dim in array.dims)))
    p.scalars = {
        name: ("i64" if type == "dimension" and name not in shaped else type, value)
        for name, (type, value) in p.scalars.items()
        if name in words | shaped
    }
    p.generics = {name: sizes for name, sizes in p.generics.items() if name in words | shaped}
    p.top_level = {name: item for name, item in p.top_level.items() if name in words | shaped}
    p.flags = [flag for flag in p.flags if p.scalars.get(flag[2:].partition("=")[0], [""])[0] == "dimension"]
    p.flags += [f"-D{name}={sizes[0]}" for name, sizes in p.generics.items()]


def generate(source, name, scale="medium"):
    """From a seed or a tree of choices. The kernel gets the name."""
    p = Program(source, scale)
    text = body(p)
    prune(p, text)
    scalars = {name: type for name, (type, _) in p.scalars.items() if type != "dimension"}
    parameters = ", ".join(
        [*(f"{name}: {type}" for name, type in scalars.items()), *(a.declaration() for a in p.arrays)]
    )
    generics = ", ".join(f"{name}: {' | '.join(map(str, sizes))}" for name, sizes in p.generics.items())
    signature = f"<{generics}>" * bool(generics) + f"({parameters})"
    plain = {dim.text for array in p.arrays if not array.flat for dim in array.dims}
    can_infer = all(name in plain for name, (type, _) in p.scalars.items() if type == "dimension")
    if p.chance(0.05) and can_infer:
        arguments = ", ".join([*scalars, *(array.name for array in p.arrays)])
        given = f"<{', '.join(p.generics)}>" * bool(generics)
        text = f"{{ inner{given}({arguments}); }}\nkernel inner{signature} {text}"
    elif p.chance(0.1) and "f32[" in signature:
        signature = f"<{', '.join(filter(None, ['T: bf16 | f32', generics]))}>({parameters.replace('f32[', 'T[')})"
        p.flags.append("-DT=f32")
    p.text = indented("\n".join([*p.top_level.values(), f"kernel {name}{signature} {text}"]))
    p.flags += p.weighted({(): 84, ("--unchecked",): 5, ("-O0",): 2, ("--disable", p.pick(*OPTIONAL_PASSES)): 9})
    p.processors = p.pick(0, 0, 1, 2, 7)
    p.keeps_variants = p.chance(0.005) and not p.is_brief
    p.kernel = name
    return p
