"""A call on JAX's arrays. Eager or traced, it is an operation of XLA's."""

from __future__ import annotations

import contextlib
import functools
import re
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ricci import _arrays, _core, _errors
from ricci._arrays.library import supported
from ricci._arrays.stand_ins import StandIn
from ricci._call import wrapped
from ricci._call.arguments import Arguments, is_array
from ricci._call.kernel import Kernel
from ricci._call.signature import Call, Result
from ricci._errors import BadType, BadValue, Error
from ricci._interop.jax import loans, sharding
from ricci._interop.jax.foreign_call import NUMBERS, Arrays
from ricci._interop.jax.site import Site
from ricci._interop.jax.transforms import ricci_call


def operand_of(name: str, value: Any) -> Any:
    """A JAX array, or a number."""
    if isinstance(value, jax.Array):
        return value
    if (number := _arrays.number_in(value)) is not None:
        return number
    if _arrays.library_of(value) and not isinstance(value, np.ndarray):
        raise BadType(
            f"{name} is not a JAX array, and JAX is tracing or sharding this call\n  pass jax.numpy.asarray({name})"
        )
    given = _arrays.host_array(name, value)
    supported(name, given.dtype.name)
    with np.errstate(over="ignore"):
        narrowed = given.astype(jax.dtypes.canonicalize_dtype(given.dtype), copy=False)
    before, after = (np.isinf(array) if given.dtype.kind in "fc" else array for array in (given, narrowed))
    if narrowed is not given and not np.array_equal(before, after):
        raise BadValue(f'{name} does not fit in {narrowed.dtype}, to which JAX narrows it\n  turn "jax_enable_x64" on')
    return jnp.asarray(narrowed)


def is_weak(array: Any) -> bool:
    """JAX traces a Python bool as it does any other."""
    is_flag = array.dtype == bool and isinstance(array, jax.core.Tracer)
    return not array.shape and (is_flag or getattr(array, "weak_type", False))


def refuse_to_write(name: str) -> None:
    raise BadValue(
        f"{name} is written, but JAX arrays are read-only\n"
        f"  leave out out=, and update a copy that the program makes, as in new[i] = old[i]"
    )


@functools.lru_cache(maxsize=1024)
def site_for(kernel: Kernel, is_eager: bool, *arguments: tuple[Any, ...]) -> tuple[Site | None, list[Result]]:
    """Each argument is a name, and then an array's type, shape and weakness, or a number and its text.

    A call whose shapes XLA cannot know has no site.
    """
    stand_ins = {
        name: StandIn(supported(name, str(about[0])), about[1], place, about[2]) if len(about) == 3 else about[0]
        for place, (name, *about) in enumerate(arguments)
    }
    call = Call(kernel, stand_ins)
    for name in call.signature.written:
        refuse_to_write(name)
    if is_eager and call.signature.has_lengths:
        return None, []
    takes_numbers = is_eager and not all(map(is_array, stand_ins.values()))
    site = Site(kernel, stand_ins, call.outputs(), call.batches(), call.can_fail, takes_numbers)
    return site, call.signature.results


def run_now(site: Site, arrays: Arrays, numbers: dict[str, Any], devices: set[Any]) -> Arrays:
    """Waits, so that it can raise. The numbers are an operand, so that new ones need no compile."""
    if numbers:
        arrays = arrays | {NUMBERS: np.frombuffer(_core.pack_numbers(numbers), np.uint32)}
    # Arrays that are not committed choose the device too.
    place = jax.default_device(*devices) if len(devices) == 1 else contextlib.nullcontext()
    try:
        with jax.core.eval_context(), jax.disable_jit(False), place:
            return {name: array.block_until_ready() for name, array in ricci_call(site, arrays).items()}
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if ours := re.search(r"\bricci\.(Bad\w+|Error): (.*)\n", str(error), re.DOTALL):
            raise getattr(_errors, ours[1])(ours[2]) from None
        if "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error):
            raise Error(f"out of memory for the results\n  {error}") from None
        raise


def call(kernel: Kernel, given: dict[str, Any]) -> Any:
    request = Arguments(kernel, given)
    if wrapped.has_wrapped(request):
        return wrapped.call(kernel, given)
    values = (*request.arguments.values(), *request.outs)
    is_eager = not any(isinstance(value, jax.core.Tracer) for value in values) and not sharding.is_manual()
    devices: set[Any] = set()
    if is_eager:
        ours = {name: value for name, value in request.arguments.items() if isinstance(value, jax.Array)}
        places = [devices_of(name, value) for name, value in ours.items()]
        devices.update(*places)
        is_whole = all(len(place) == 1 for place in places)
        if request.outs or (is_whole and (len(devices) > 1 or len(places) < sum(map(is_array, values)))):
            return loans.call(kernel, given)
        if not is_whole and len({frozenset(array.devices()) for array in ours.values() if array.committed}) > 1:
            raise BadType("the arrays are on different devices\n  move them to one mesh, with jax.device_put")
    if request.outs:
        refuse_to_write("out")

    arguments = {name: operand_of(name, value) for name, value in request.arguments.items()}
    arrays = {name: value for name, value in arguments.items() if isinstance(value, jax.Array)}
    described = [
        (name, value.dtype, value.shape, is_weak(value)) if name in arrays else (name, value, repr(value))
        for name, value in arguments.items()
    ]
    site, results = site_for(kernel, is_eager, *described)
    if site is None:
        return loans.call(kernel, given)
    if is_eager and site.can_fail and is_whole and not any(all(output.shape) for output in site.outputs.values()):
        return loans.call(kernel, given)  # XLA drops a call that gives no elements
    if site.outputs and is_eager:
        arguments |= run_now(site, arrays, {name: arguments[name] for name in arguments if name not in arrays}, devices)
    elif site.outputs:
        arguments |= ricci_call(site, arrays)
    return request.pack([arguments[result.name] for result in results])


def devices_of(name: str, array: Any) -> Any:
    if array.is_deleted():
        raise BadValue(f"{name} has been deleted, or donated to a JAX computation")
    return array.devices()
