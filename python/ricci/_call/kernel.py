"""A kernel, and the text from which another process or a compiled graph can make it again."""

from __future__ import annotations

import copyreg
import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from ricci import _core
from ricci._call import dynamo
from ricci._call.explanation import Explanation, explain
from ricci._errors import BadType, BadValue

# Of the text, which pickles and exported graphs store. A recipe is written in the first format that can hold it.
PYTHON_FORMAT = 2  # a source may be `python`
TRANSFORMS_FORMAT = 3  # `transforms` has taken the place of `gradients`
FORMAT = 4  # it may have an `origin`
STORED_LATER = "this kernel was stored by a later release of ricci\n  upgrade ricci, or make it again"
RENAMED_TUNING = dict(chain_rows="serial_rows", chain_bytes="serial_bytes")  # by the names that stored texts have
RENAMED_TUNING |= dict(patch_height="transpose_height", patch_bytes="transpose_bytes")

Kind = Literal["gradient", "tangent", "batch"]


class Transform(NamedTuple):
    """See src/api/transforms.hpp."""

    kind: Kind
    names: Sequence[str]


@dataclasses.dataclass(frozen=True)
class Recipe:
    source: str
    deterministic: bool = False
    regroup: bool = True
    tf32: bool = False
    deferred: bool = False
    cpp: str = ""
    functions: Sequence[Any] = ()  # see _frontends.tracing.Traced
    transforms: Sequence[Transform] = ()  # in the order in which they apply
    trusted: bool = False  # a derivative whose forward call has checked the subscripts
    python: bool = False  # the source is what `ricci.jit` has made of a function
    origin: int = 0
    # For tests and benchmarks.
    interpret: bool = False
    tuning: Mapping[str, int] = dataclasses.field(default_factory=dict)

    def text(self) -> str:
        fields: dict[str, Any] = vars(self) | dict(format=TRANSFORMS_FORMAT)
        if all(kind == "gradient" for kind, _ in self.transforms):
            fields["gradients"] = [names for _, names in fields.pop("transforms")]
            fields["format"] = PYTHON_FORMAT if self.python else 1
        if not self.python:
            del fields["python"]
        if fields.pop("origin"):
            fields |= dict(origin=self.origin, format=FORMAT)
        return json.dumps(fields, default=lambda number: dict(re=number.real, im=number.imag))

    @staticmethod
    def read(text: str) -> Recipe:
        fields = json.loads(text, object_hook=lambda item: complex(item["re"], item["im"]) if "re" in item else item)
        if fields.pop("format") not in range(1, FORMAT + 1):
            raise BadValue(STORED_LATER)
        tuning = {RENAMED_TUNING.get(name, name): value for name, value in fields.pop("tuning", {}).items()}
        transforms = [Transform("gradient", names) for names in fields.pop("gradients", ())]
        transforms += [Transform(*transform) for transform in fields.pop("transforms", ())]
        return Recipe(**fields, transforms=transforms, tuning=tuning)

    def kernel(self) -> Kernel:
        made = Kernel.__new__(Kernel)
        made._start(self)
        return made


def encoded(text: str) -> bytes:
    """What is not Unicode stays so, for the parser to point at."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")


def check_device(device: Any) -> None:
    if device is not None and not (isinstance(device, str) and device in ("cpu", "cuda")):
        raise BadType('explain takes "cpu", "cuda" or None first\n  pass arrays by name, as in explain("cuda", x=x)')


class Kernel(_core.Engine):
    """A program that compiles itself for the arguments that it is called with. Made by `ricci.kernel` or `ricci.jit`.

    It may be called from many threads at once, and pickled.
    """

    __module__ = "ricci"

    def __init__(self, *_: Any, **__: Any) -> None:
        raise BadType("a Kernel is made by ricci.kernel")

    def _start(self, recipe: Recipe) -> None:
        options = recipe.deterministic, recipe.regroup, recipe.tf32, recipe.deferred, recipe.cpp
        super().__init__(
            encoded(recipe.source),
            *options,
            list(recipe.functions),
            recipe.transforms,
            recipe.trusted,
            recipe.python,
            recipe.interpret,
            dict(recipe.tuning),
            recipe.origin,
        )
        self._recipe = recipe
        self._text = recipe.text()

    def __call__(self, /, **arguments: Any) -> Any:
        """Run the program on its arrays' device, and return its result or a tuple of them.

        `out` gives memory for them, unless the program has an array of that name.
        """
        if dynamo.is_tracing():
            return dynamo.substitutes().call(self._text, arguments)
        return super().__call__(**arguments)

    def explain(
        self, device: str | None = None, gradient: Sequence[str] | None = None, /, **arguments: Any
    ) -> Explanation:
        """Say, for these arguments: types, ranges, what runs in parallel and at what cost, and why the rest does not.

        device: "cpu" or "cuda", if not that of the arrays. There need be no GPU.
        gradient: the names of arguments, for the plan of their gradients instead.
        """
        for word in ("device", "gradient"):
            given = arguments.get(word)
            if isinstance(given[0] if isinstance(given, list | tuple) and given else given, str):
                raise BadType(f'explain takes its {word} by position, as in explain("cuda", ["x"], x=x)')
        check_device(device)
        names = [gradient] if isinstance(gradient, str) else () if gradient is None else gradient
        if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
            raise BadType('explain takes the names of arguments second, as in explain(None, ["x"], x=x)')
        wanted = tuple(dict.fromkeys(map(_core.canonical_name, names)))
        return explain(self, arguments, device, gradient_of(self, wanted) if wanted else None)

    def __setstate__(self, text: str) -> None:
        self._start(Recipe.read(text))

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), self._text  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        return f"ricci.kernel({self._recipe.source!r})"


# Only torch.compile, which reads Python, needs the __call__ above. Everyone else goes straight to the extension.
_core.skip_python_call(Kernel)


@functools.lru_cache(maxsize=256)
def kernel_of(text: str) -> Kernel:
    return Recipe.read(text).kernel()


@functools.lru_cache(maxsize=256)
def transformed(kernel: Kernel, kind: Kind, names: tuple[str, ...]) -> Kernel:
    """A derivative is taken only of a call that has been made, and so checks no subscript."""
    recipe = kernel._recipe
    transforms = [*recipe.transforms, Transform(kind, names)]
    trusted = recipe.trusted or kind != "batch"
    return kernel_of(dataclasses.replace(recipe, transforms=transforms, trusted=trusted).text())


def gradient_of(kernel: Kernel, wanted: tuple[str, ...]) -> Kernel:
    return transformed(kernel, "gradient", wanted)
