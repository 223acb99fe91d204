"""Gradients as kernels of their own, and finite differences to check them with."""

import dataclasses

import numpy as np

from ricci._call.signature import Call, argument_for

STEP = 1e-6


def gradient_of(kernel, wanted, trusted=False):
    recipe = kernel._recipe
    return dataclasses.replace(recipe, gradients=[*recipe.gradients, list(wanted)], trusted=trusted).kernel()


def is_inexact(value):
    return isinstance(value, np.ndarray) and value.dtype.kind in "fc"


def outputs_of(kernel, arguments, exact_too=False):
    """The results and the updated arguments that can have a gradient, by name."""
    copies = {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in arguments.items()}
    call = Call(kernel, copies)
    outputs = dict(zip((result.name for result in call.signature.results), call.unpack(kernel(**copies)), strict=True))
    outputs |= {name: copies[name] for name in call.signature.written}
    return {name: value for name, value in outputs.items() if exact_too or is_inexact(value)}


def noise_like(array, random):
    noise = random.uniform(-1, 1, array.shape) + (
        1j * random.uniform(-1, 1, array.shape) if array.dtype.kind == "c" else 0
    )
    return np.asarray(noise, array.dtype)


def dot(a, b):
    return np.vdot(a, b).real


def check_by_differences(kernel, arguments, wanted, random, saved=False):
    """Checks each wanted gradient along a random direction. Returns the gradient's kernel, arguments and results."""
    outputs = outputs_of(kernel, arguments)
    weights = {name: noise_like(value, random) for name, value in outputs.items()}
    given = arguments | {argument_for("grad", name, kernel): weight for name, weight in weights.items()}
    given |= {argument_for("result", name, kernel): value for name, value in outputs.items() if saved}
    backward = gradient_of(kernel, wanted)
    gradients = backward(**given)
    size = sum(np.abs(value).sum() for value in outputs.values())
    for name, gradient in zip(wanted, gradients, strict=True):
        assert (gradient.shape, gradient.dtype) == (arguments[name].shape, arguments[name].dtype)
        direction = noise_like(gradient, random)
        up, down = (
            outputs_of(kernel, arguments | {name: np.asarray(arguments[name] + step * direction)})
            for step in (STEP, -STEP)
        )
        slope = sum(dot(weight, up[output] - down[output]) for output, weight in weights.items()) / (2 * STEP)
        np.testing.assert_allclose(dot(gradient, direction), slope, rtol=1e-5, atol=1e-8 * (1 + size), err_msg=name)
    return backward, given, gradients
