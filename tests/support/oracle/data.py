"""The arguments' values, and how they lie in memory."""

import dataclasses

import numpy as np

from oracle.dtypes import COMPLEX, INTEGERS, REALS, numpy_type

FLAVOURS = ["tame"] * 8 + ["noisy"] * 4 + ["special"] * 3 + ["zeros", "extreme"]
LAYOUTS = ["dense"] * 6 + ["transposed", "transposed", "reversed", "strided", "shifted", "repeated"]


@dataclasses.dataclass
class Argument:
    dtype: str
    shape: tuple
    values: object  # from a NumPy generator and the shape
    layout: str

    def make(self, random=None):
        """Without a generator, its values are anything."""
        dtype, shape = numpy_type(self.dtype), self.shape
        array = np.empty(shape, dtype)
        if shape and self.layout == "transposed":
            array = np.empty(shape[::-1], dtype).T
        elif shape and self.layout == "reversed":
            array = np.flip(array, len(shape) // 2)
        elif shape and self.layout == "strided":
            array = np.empty((*shape[:-1], 2 * shape[-1]), dtype)[..., ::2]
        elif shape and self.layout == "shifted":
            array = np.empty((*shape[:-1], shape[-1] + 1), dtype)[..., 1:]
        if random is not None:
            with np.errstate(over="ignore"):
                array[...] = np.asarray(self.values(random, shape)).astype(dtype)
        return np.broadcast_to(array[:1], shape) if shape and self.layout == "repeated" else array


def sprinkled(values, specials, random):
    count = min(values.size, int(random.integers(4)) + values.size // 2000)
    values.reshape(-1)[random.choice(values.size, count)] = random.choice(specials, count)
    return values


def extremes_of(dtype):
    decades = dict(float16=4, float64=200, complex128=200).get(dtype, 25)
    return [10.0**decades, -(10.0**decades), 10.0**-decades, 10.0 ** -(decades * 3 // 2 + 3), 10.0 ** (decades // 2)]


def numbers(dtype, flavour):
    """Tame ones are small multiples of a quarter, so that most sums are exact and many values tie."""

    def draw(random, shape):
        if dtype == "bool":
            return random.random(shape) < random.choice([0.5, 0.5, 0.9, 0.05])
        if dtype in INTEGERS:
            info = np.iinfo(dtype)
            low, high = (max(info.min, -4), 5) if flavour in ("tame", "zeros") else (info.min, info.max)
            return random.integers(low, high, shape, dtype, endpoint=True)
        if dtype in COMPLEX:
            parts = numbers("float32", "noisy" if flavour == "noisy" else "tame")
            return parts(random, shape) + 1j * parts(random, shape)
        assert dtype in REALS
        if flavour == "zeros":
            return random.choice([-0.0] * int(random.choice([1, 10**5])) + [0.0, 1.0, -1.0], shape)
        values = np.array(random.normal(size=shape) if flavour == "noisy" else random.integers(-8, 9, shape) / 4)
        if flavour == "special":
            return sprinkled(values, [np.nan, np.inf, -np.inf, -0.0], random)
        return sprinkled(values, extremes_of(dtype), random) if flavour == "extreme" else values

    return draw


def among(*choices):
    return lambda random, shape: random.choice(choices, shape)


def between(low, high):
    return lambda random, shape: random.uniform(low, high, shape)


def factors(dtype):
    """Those of a product that stays in range, though some of them alone would not."""

    def draw(random, shape):
        large = extremes_of(dtype)[0]
        patterns = [[2, 0.5], [2, 2, -0.25], [large, 1 / large], [1 / large] * 2 + [1] * 9, [1.5, 0.75, 1, -1]]
        patterns += [[0] + [1000] * 10**4, [1] * 99 + [0], [1, -1, 1, 1, 0.5, 2]]
        pattern = np.array(patterns[random.integers(len(patterns))])
        return pattern[sum(np.indices(shape, sparse=True), np.zeros(shape, int)) % len(pattern)]

    return draw


def subscripts(extent, bad):
    """With `bad`, a few are out of bounds."""

    def draw(random, shape):
        values = np.array(random.integers(0, max(extent, 1), shape))
        manner = random.choice(["any", "any", "sorted", "skewed", "few"])
        if manner == "sorted":
            values = np.sort(values, axis=None).reshape(shape)
        elif manner != "any":
            values = values**4 // max(extent, 1) ** 3 if manner == "skewed" and extent < 2**15 else values % 3
        return sprinkled(np.array(values), [-1, extent, extent + 7, -(2**31)], random) if bad else values

    return draw


def pointers(total):
    """The rising bounds of ranges that share out `total` items. One may have most of them."""

    def draw(random, shape):
        bounds = np.sort(random.integers(0, total + 1, shape))
        return np.where(bounds < total * 0.9, bounds // 16, bounds) if random.random() < 0.3 else bounds

    return draw
