"""Transforms as kernels of their own. Finite differences check derivatives, and a call for each example a batch."""

import dataclasses

import numpy as np

from ricci._call.signature import Call, argument_for

STEP = 1e-6


def transformed(kernel, kind, names, trusted=False):
    recipe = kernel._recipe
    return dataclasses.replace(recipe, transforms=[*recipe.transforms, (kind, list(names))], trusted=trusted).kernel()


def gradient_of(kernel, wanted, trusted=False):
    return transformed(kernel, "gradient", wanted, trusted)


def is_inexact(value):
    return isinstance(value, np.ndarray) and value.dtype.kind in "fc"


def outputs_of(kernel, arguments, exact_too=False, backend=None):
    """The results and the updated arguments that can have a gradient, by name."""
    copies = {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in arguments.items()}
    call = Call(kernel, copies)
    results = call.unpack(backend.call(kernel, copies) if backend else kernel(**copies))
    outputs = dict(zip((result.name for result in call.signature.results), results, strict=True))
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


def check_tangents(kernel, arguments, wanted, random, saved=False):
    """Along one random direction in all the wanted arguments. Returns the same three things."""
    outputs = outputs_of(kernel, arguments)
    directions = {name: noise_like(arguments[name], random) for name in wanted}
    given = arguments | {argument_for("tangent", name, kernel): value for name, value in directions.items()}
    given |= {argument_for("result", name, kernel): value for name, value in outputs.items() if saved}
    forward = transformed(kernel, "tangent", outputs)
    tangents = forward(**given)
    up, down = (
        outputs_of(kernel, arguments | {name: np.asarray(arguments[name] + step * directions[name]) for name in wanted})
        for step in (STEP, -STEP)
    )
    size = sum(np.abs(value).sum() for value in outputs.values())
    for (name, output), tangent in zip(outputs.items(), tangents, strict=True):
        assert (tangent.shape, tangent.dtype) == (output.shape, output.dtype)
        slope = (up[name] - down[name]) / (2 * STEP)
        np.testing.assert_allclose(tangent, slope, rtol=1e-5, atol=1e-8 * (1 + size), err_msg=name)
    return forward, given, tangents


def check_batch(kernel, examples, batched):
    """The examples differ only in those arguments. Returns the batch's kernel, arguments and outputs."""
    batched = list(dict.fromkeys([*batched, *Call(kernel, examples[0]).signature.written]))
    each = [outputs_of(kernel, example, True) for example in examples]
    given = examples[0] | {name: np.stack([example[name] for example in examples]) for name in batched}
    whole = transformed(kernel, "batch", batched, kernel._recipe.trusted)
    outputs = outputs_of(whole, given, True)
    for name in Call(whole, given).signature.outputs():
        expected = np.stack([one[name] for one in each])
        assert (outputs[name].shape, outputs[name].dtype) == (expected.shape, expected.dtype)
        assert_close(outputs[name], expected)
    return whole, given, outputs


def assert_close(actual, expected):
    scale = np.max(np.abs(expected), where=np.isfinite(expected), initial=1)
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-9 * scale)
