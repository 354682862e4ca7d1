"""A kernel: how a call's arguments meet its parameters, and which of its C functions they choose.

A call's `values` are a list: one for each parameter of the C function, then one for each type generic. None is absent.
"""

import functools
import importlib
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from kiln._compiler import Program
from kiln._errors import ArgumentError, CompileError
from kiln._function import Function

# Each of Kiln's types, by the name that NumPy, PyTorch, JAX and CuPy share.
DTYPE_NAMES = {"bool": "bool", "bf16": "bfloat16"} | {
    f"{kind[0]}{bits}": f"{kind}{bits}"
    for kind, widths in {"int": (8, 16, 32, 64), "uint": (8, 16, 32, 64), "float": (16, 32, 64)}.items()
    for bits in widths
}
_TYPE_NAMES = {dtype: name for name, dtype in DTYPE_NAMES.items()}
_PLAIN_SCALARS = (float, int, bool, type(None))


def type_name(dtype: object) -> str:
    """Kiln's name for any framework's element type. Anything else gives its own text."""
    text = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    return _TYPE_NAMES.get(text, text)


class Signature(NamedTuple):
    """One C function. `types` has an entry for each value."""

    name: str
    types: list[str]
    shapes: list[list[int | str | None]]


class Kernel:
    """Takes the parameters that are not `out`, by position or by name, and by name any `out` array, dimension or
    generic. Returns its `out` array, or a tuple of several. It runs where the arrays are, on their current stream."""

    # Compiled graphs name a kernel by its key.
    _by_key: ClassVar[dict[str, "Kernel"]] = {}

    def __init__(self, program: Program, name: str, key: str) -> None:
        functions = [function for function in program.functions if function["kernel"] == name]
        parameters, generics = functions[0]["parameters"], list(functions[0]["types"])
        roles = [parameter["role"] for parameter in parameters] + ["type"] * len(generics)

        def positions(*wanted: str) -> tuple[int, ...]:
            return tuple(position for position, role in enumerate(roles) if role in wanted)

        self.__name__ = name
        self._program, self._key = program, key
        self._names: list[str] = [parameter["name"] for parameter in parameters] + generics
        self._by_name = {self._names[position]: position for position, role in enumerate(roles) if role != "stride"}
        self._positional = positions("in", "inout", "scalar")
        self._arrays = positions("in", "inout", "out")
        self._written = positions("inout", "out")
        self._outs = positions("out")
        self._scalars = positions("scalar", "dimension", "generic")
        self._generic_types = positions("type")
        self._signatures = [
            Signature(
                function["name"],
                [*(parameter["type"] for parameter in function["parameters"]), *function["types"].values()],
                [parameter["shape"] for parameter in function["parameters"]],
            )
            for function in functions
        ]
        # A struct that is passed by value is a scalar for each field, named like `p.mass`.
        self._arguments = list(dict.fromkeys(self._names[position].partition(".")[0] for position in self._positional))
        self._fields = [name for name in self._names if "." in name]
        self._structs = {position: entry["struct"] for position, entry in enumerate(parameters) if "struct" in entry}
        self._functions: dict[tuple[object, ...], Function] = {}

    @classmethod
    def of(cls, program: Program, name: str) -> "Kernel":
        if not any(function["kernel"] == name for function in program.functions):
            raise CompileError(f"'{program.path}' has no kernel '{name}'")
        key = f"{name}-{program.key}"
        return cls._by_key.get(key) or cls._by_key.setdefault(key, cls(program, name, key))

    # Like a function, it is its own copy, and is pickled as the place that it comes from.
    def __copy__(self) -> "Kernel":
        return self

    def __deepcopy__(self, _: object) -> "Kernel":
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return Kernel.of, (self._program, self.__name__)

    def __repr__(self) -> str:
        words = self._arguments
        keywords = [f"{name}=None" for name in self._by_name if name.partition(".")[0] not in words]
        return f"<kiln.Kernel {self.__name__}({', '.join(words + ['*'] * bool(keywords) + keywords)})>"

    def _refuse(self, position: int, problem: str) -> ArgumentError:
        return ArgumentError(f"{self.__name__}: '{self._names[position]}' {problem}")

    def _split_structs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """All arguments by name, with fields in place of structs."""
        named = dict(zip(self._arguments, args, strict=False))
        for name in kwargs:
            if name in named:
                raise ArgumentError(f"{self.__name__}: '{name}' was given twice")
        named.update(kwargs)
        owners = {}
        for name in self._fields:
            owner, _, field = name.partition(".")
            struct = owners[owner] = named.get(owner)
            if getattr(getattr(struct, "dtype", None), "names", None):
                struct = dict(zip(struct.dtype.names, struct.item(), strict=True))  # type: ignore[union-attr]
            named[name] = struct.get(field) if isinstance(struct, Mapping) else getattr(struct, field, None)
        return {name: value for name, value in named.items() if name not in owners}

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        if len(args) > len(self._arguments):
            raise ArgumentError(
                f"{self.__name__} takes ({', '.join(self._arguments)}) by position, but was given {len(args)};"
                " `out` arrays, dimensions and generics go by keyword"
            )
        if self._fields:
            args, kwargs = (), self._split_structs(args, kwargs)
        values: list[Any] = [None] * len(self._names)
        for index, value in enumerate(args):
            values[self._positional[index]] = value
        for name, value in kwargs.items():
            position = self._by_name.get(name)
            if position is None:
                raise ArgumentError(f"{self.__name__} has no parameter '{name}'; it has {', '.join(self._by_name)}")
            if values[position] is not None:
                raise self._refuse(position, "was given twice")
            values[position] = value
        for position in self._positional:
            if values[position] is None:
                raise self._refuse(position, "was not given")
        for position in self._scalars:
            if not isinstance(values[position], _PLAIN_SCALARS):
                values[position] = self._plain_scalar(position, values[position])
        return values

    def _plain_scalar(self, position: int, value: Any) -> Any:
        """NumPy's scalars are numbers. Arrays are not, as reading one would wait for its device."""
        if isinstance(value, numbers.Integral):
            return int(value)
        if isinstance(value, numbers.Real):
            return float(value)
        if type(value).__module__ == "numpy" and type(value).__name__ in ("bool", "bool_"):
            return bool(value)
        if type(value).__name__ in ("SymInt", "SymFloat", "SymBool"):
            return value
        hint = "; under jax.jit, make it static" if hasattr(value, "aval") else ""
        raise self._refuse(position, f"is a scalar, but was given a {type(value).__name__}{hint}")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        values = self._bind(args, kwargs)
        first = None
        for position in self._arrays:
            if (first := values[position]) is not None:
                break
        # torch.compile traces all this, and it follows an import statement but not a function that imports.
        if hasattr(first, "__torch_function__"):
            import kiln._torch as torch_side

            return torch_side.call(self, values, first)
        side = "jax" if hasattr(first, "aval") else "cupy" if type(first).__module__.startswith("cupy") else "numpy"
        return importlib.import_module(f"kiln._{side}").call(self, values, first)

    def _check_arrays(self, values: list[Any], kind: type, framework: str) -> None:
        for position in self._arrays:
            if values[position] is not None and not isinstance(values[position], kind):
                given = type(values[position])
                name = f"{given.__module__}.{given.__name__}".removeprefix("builtins.")
                raise self._refuse(position, f"is a {name}, but this call needs {framework}")

    def _choose(self, values: list[Any]) -> Signature:
        """The one C function whose types are those of the values."""
        candidates = self._signatures
        for position in (*self._generic_types, *self._arrays):
            if values[position] is None:
                continue
            is_array = position in self._arrays
            given = type_name(values[position].dtype if is_array else values[position])
            wanted = " or ".join(dict.fromkeys(candidate.types[position] for candidate in candidates))
            candidates = [candidate for candidate in candidates if candidate.types[position] == given]
            if not candidates:
                found = f"has {given} elements" if is_array else f"is {given}"
                raise self._refuse(position, f"{found}, but the kernel expects {wanted}")
        for position in self._generic_types:
            if len({candidate.types[position] for candidate in candidates}) > 1:
                raise self._refuse(position, "does not follow from the arrays, and must be given")
        return candidates[0]

    def _sizes(self, signature: Signature, values: list[Any]) -> dict[object, Any]:
        """By name, the scalars and the dimensions that are an axis of some array. Those that are absent are None."""
        sizes: dict[object, Any] = {self._names[position]: values[position] for position in self._scalars}
        for position in self._arrays:
            if values[position] is not None:
                sizes.update(zip(signature.shapes[position], values[position].shape, strict=False))
        return sizes

    def _size_words(self, signature: Signature, values: list[Any]) -> list[str]:
        sizes, words = self._sizes(signature, values), []
        for position in self._scalars:
            value, kind = sizes[self._names[position]], signature.types[position]
            if isinstance(value, int) and not kind.startswith("f"):
                words.append(f"{self._names[position]}={str(bool(value)).lower() if kind == 'bool' else int(value)}")
        return words

    def _function(self, values: list[Any], gpus: tuple[int, ...], make_dtype: Callable[[str], Any]) -> Function:
        """There is one for each combination of types and devices."""
        parts: list[object] = [gpus, make_dtype]
        for position in self._arrays:
            parts.append(values[position] is None or values[position].dtype)
        for position in self._generic_types:
            parts.append(values[position] is None or type_name(values[position]))
        key = tuple(parts)
        function = self._functions.get(key)
        if function is None:
            signature = self._choose(values)
            dtypes = {position: make_dtype(DTYPE_NAMES[signature.types[position]]) for position in self._outs}
            sizes_of = functools.partial(self._size_words, signature)
            function = self._functions[key] = Function(self._program, signature.name, gpus, dtypes, sizes_of)
        return function

    def _outline(self, values: list[Any]) -> list[Any]:
        """The values with shapes in place of arrays, for arrays that have no memory yet."""
        return [
            tuple(map(int, value.shape)) if position in self._arrays and value is not None else value
            for position, value in enumerate(values)
        ]


def results(values: list[Any], positions: Sequence[int]) -> Any:
    if len(positions) == 1:
        return values[positions[0]]
    return tuple([values[position] for position in positions]) or None
