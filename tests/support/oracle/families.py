"""The kinds of whole program. Each takes an empty program, and roughly how many iterations it should have."""

import math
import re

from oracle import data
from oracle.dtypes import COUNTER, INDEX, REALS, Type, promote
from oracle.expressions import (
    ITEMS,
    Context,
    Expression,
    Index,
    Scope,
    binary,
    cast,
    choice,
    compare,
    element,
    fallback,
    formula,
    function,
    literal,
)
from oracle.statements import Program

# Most are just large enough for the plans that wait until a statement pays for them.
WORK = [20, 60, 200, 200, 600, 3000] + [17_000, 17_000, 20_000, 36_000] * 2
MOST_CHECKED = 60_000  # beyond this, the loops compute only some elements
SIDES = [1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 129, 255, 256, 257]


def loops_for(p, points, rank):
    """Indices with about that many points."""
    counts = []
    for _ in range(rank - 1):
        counts.append(p.pick(side for side in SIDES if side <= max(1, points // math.prod(counts) // 2)))
    counts.append(0 if p.chance(0.02) else -(-points // math.prod(counts)) + p.pick([0, 0, 1, 3]))
    p.random.shuffle(counts)
    return [p.index(count) for count in counts][:rank]


def sampled(p, rank, items):
    """From here on, the loops compute only as many elements as they have time for."""
    p.has_gradient = p.flavour not in ("special", "extreme")  # what they leave out could make any gradient NaN
    p.samples = max(2, int((MOST_CHECKED // 3 / max(items, 1)) ** (1 / max(rank, 1))))


def formulas(p, work):
    """Statements of any expressions, which may read each other's arrays."""
    count = p.pick([1, 1, 1, 2, 2, 3, 5] if work < 10_000 else [1, 1, 1, 1, 2])
    rank = p.pick([0, 1, 1, 1, 1, 2, 2, 3])
    room = p.pick(items for items in ITEMS if 0 < items <= work // 2) if rank else work
    loops = loops_for(p, work // room, rank)
    if loops and p.chance(0.25):
        p.add_function(loops[0].extent, room)
    for _ in range(count):
        scope = Scope(tuple(loops), room)
        if p.functions and p.chance(0.7):
            value = binary(p.pick("+-*"), p.draw_call(scope, 0), p.draw_call(scope, 0))
        elif room > 1 and p.chance(0.6):
            value = (p.draw_fallback if p.chance(0.3) else p.draw_reduction)(scope, p.pick([0, 1, 1, 2]))
        else:
            value = p.data(scope, p.pick([1, 2, 3]))
        if p.chance(0.8):
            p.let(loops, value)
        else:
            update(p, loops, scope, value)
        loops = p.again(*(loops if p.chance(0.6) else p.random.sample(loops, p.random.randint(0, len(loops)))))


def update(p, loops, scope, value):
    kinds = range(max(value.type.kind, 1), 4)
    name = p.passed(p.dtype(kinds) if value.type.kind < 3 else "complex128", [index.extent for index in loops])
    test = p.test(scope) if p.chance(0.4) else None
    value = value if p.targets[name].type.is_inexact and p.chance(0.5) else p.stored(value, name)
    p.assign(name, [index.value for index in loops], term(value), loops, update=p.pick("++-* ").strip(), test=test)


def term(value):
    """An update refuses a sum whose terms have different indices."""
    return binary("*", value, literal(1)) if value.is_sum else value


def windows(p, work):
    """A reduction over the latest items, with each way to treat the edge."""
    width = p.pick(items for items in ITEMS if 0 < items <= min(max(work // 4, 3), 64))
    width = p.pick([31, 32, 33, 100]) if work > 10_000 and p.chance(0.6) else width
    *rows, t = loops_for(p, work // width + 1, p.pick([1, 1, 2]))
    k, edge = p.index(width), p.pick(["around", "around", "inside", "filter"])
    scope = Scope((*rows, t, k), is_covered=True)
    item = p.read_at([*((row.value, row.extent) for row in rows), (formula(f"{t.name} - {k.name}"), t.extent)], scope)
    item = fallback(item, literal(0)) if edge == "inside" else item
    item = binary("*", p.whole([k], scope), item) if p.chance(0.4) else item
    test = compare("<=", k.value, t.value) if edge == "filter" else p.test(Scope((t, k)), 0) if p.chance(0.2) else None
    for index in (*rows, t, k):
        index.is_given = False
    reducer = p.pick(["sum", "sum", "mean", "max", "argmin", "logsumexp", "var", "std", "first", "last"])
    value = p.reduction(reducer, [k], item, test)
    may_be_empty = test and reducer in ("max", "argmin", "first", "last")
    p.let([*rows, t], fallback(value, literal(0)) if edge == "around" or may_be_empty else value)


def nests(p, work):
    """Short reductions with filters, one inside another."""
    counts = [p.pick([2, 3, 7, 8, 9, 10, 16, 17]), p.pick([1, 2, 3, 4, 7, 8, 16, 17])]
    i, k, j = p.index(work // math.prod(counts) + 1), *map(p.index, counts)

    def reduced(indices, item):
        test = p.whole(p.pick([indices, indices[-1:]]), kinds=[0]) if p.chance(0.6) else None
        reducer = p.pick(["sum", "mean", "mean", "max", "argmin"])
        value = p.reduction(reducer, indices[-1:], item, test)
        return fallback(value, literal(0)) if test and reducer in ("max", "argmin") else value

    item = reduced([i, k, j], p.whole([i, k, j])) if p.chance(0.7) else p.whole([i, k])
    i.is_given = k.is_given = False
    p.let([i], reduced([i, k], item))


def invariants(p, work):
    """Reductions that are the same for many iterations, and are reached by only some."""
    i, k = p.index(p.pick([3, 40, 70])), p.index(p.pick(items for items in ITEMS if items <= max(work // 50, 9)))
    scope, inner = Scope((i,), 1), Scope((k,), 1)
    item = p.read_at([(p.gather([k], 30), 30)], inner) if p.chance(0.5) else p.data(inner, 1)
    total = p.reduction(p.pick(["sum", "sum", "mean", "logsumexp"]), [k], item)
    value = binary(p.pick("+*"), p.read_at([(p.gather([i], 9), 9)], scope), total)
    value = choice(p.test(scope), value, literal(0)) if p.chance(0.7) else value
    if p.chance(0.7):
        p.let([i], value)
        return
    state = start(p, [], promote(value.type.inexact, Type("float32")))
    with p.block(i):
        p.assign(state, [], binary("+", binary("*", p.own(state), literal(0.5)), p.stored(value, state)), [])


def contractions(p, work):
    """Outputs that share what they read."""
    work = p.pick([work, work, 1 << 18, 1 << 22, 1 << 24] if not p.may_fail else [work])
    depth = p.pick(items for items in ITEMS if 1 < items <= max(2, work // 16))
    outputs = loops_for(p, work // depth + 1, p.pick([1, 2, 2, 2, 3]))
    if math.prod(index.count for index in outputs) > 1 << 19:
        contractions(p, work >> 4)
        return
    if len(outputs) == 2 and p.chance(0.6):
        side = math.isqrt(work // depth) + 1
        outputs = [p.index(side), p.index(side + p.pick([0, 1, 9]))]
    p.most_elements = 1 << 21
    *batch, i, j = [None, *outputs][-max(2, len(outputs)) :]
    k, manner = p.index(depth), p.pick(["product"] * 3 + ["pair", "pair", "nested", "three"])
    if max(index.count for index in outputs) * depth > 1 << 22:
        contractions(p, work >> 4)
        return

    def read(*indices):
        indices = [index for index in indices if index]
        return p.whole(p.random.sample(indices, len(indices)), values=None)

    a, b = read(*batch, i, k), read(*batch, k, j)
    pair = binary("*", a, b)
    if manner in ("pair", "nested") and p.chance(0.8):
        pair = p.pick(
            [binary("+", a, b), binary("*", gap := binary("-", a, b), gap), binary("*", a, binary("+", b, a))]
        )
    items = depth
    if manner == "nested":
        inner = p.reduction("sum", [k], pair)
        value = p.reduction(p.pick(["sum", "min", "argmax", "logsumexp"]) if j.count else "sum", [j], inner)
        outputs, items = outputs[:-1], depth * j.count
    elif manner == "three":
        p.flavour = "tame"
        p.arguments = {name: tame(given) for name, given in p.arguments.items()}
        value = p.reduction("sum", [k, j], binary("*", pair, read(j)))
        outputs, items, p.keeps_zero_signs = outputs[:-1], depth * j.count, False
    else:
        reducer = "sum" if manner == "product" else p.pick(["sum", "min", "max", "argmin", "logsumexp"])
        value = p.reduction(reducer, [k], pair, p.test(Scope((k,)), 0) if reducer == "sum" and p.chance(0.15) else None)
    if items > MOST_CHECKED and outputs:
        contractions(p, work >> 4)
        return
    if work > MOST_CHECKED:
        sampled(p, len(outputs), items)
    p.let(outputs, value if p.chance(0.7) else binary("+", value, p.whole(outputs[-1:])))


def tame(argument):
    return data.Argument(argument.dtype, argument.shape, data.numbers(argument.dtype, "tame"), argument.layout)


def large(p, _work):
    """One statement with far more work than the loops have time for."""
    p.may_fail, p.most_elements = False, 1 << 21
    if p.chance(0.3):
        wide(p)
        return
    rank, points = p.pick([1, 1, 2, 2, 3]), p.pick([1 << 16, 1 << 17, 1 << 18, 1 << 20])
    room = p.pick([1, 1, 1, 3, 9, 33, 257, 4100, 33_000, 66_000])
    loops = loops_for(p, max(1, points // room), rank)
    scope = Scope(tuple(loops), room)
    value = p.draw_reduction(scope, 0) if room > 1 else p.data(scope, 2)
    if room == 1 and p.chance(0.5):
        value = binary("+", p.whole(loops), p.whole(loops[::-1])) if p.chance(0.5) else stencil(p, loops)
    sampled(p, rank, room)
    p.let(loops, value)


def wide(p):
    """A recurrence with many rows, or with much work in each step."""
    p.flavour, type = "tame", Type(p.pick(["float32", "float64"]))
    if p.chance(0.4):
        j, t = p.index(p.pick([70, 255, 257, 600])), p.index(p.pick([1000, 1030]))
        j.code, name = f"some({j.code}, 8)", p.new(type, [j.count, t.count])
        value, _ = step(
            p, Scope((j, t)), type, lambda lag: fallback(p.own(name, j.name, f"{t.name} - {lag}"), literal(0))
        )
        p.assign(name, [j.name, t.name], value, [j, t])
        return
    t, j, k = p.index(3), p.index(p.pick([9000, 20_000, 40_000, 140_000])), p.index(3)
    # The loops compute only what some elements of the last step need.
    j.code = f"sorted({{j for end in some({j.code}, 99) for j in range(max(0, end - 4 + 2 * {t.name}), end + 1)}})"
    name = p.new(type, [t.count, j.count])
    before = p.reduction("sum", [k], fallback(p.own(name, f"{t.name} - 1", f"{j.name} - {k.name}"), literal(0)))
    p.assign(name, [t.name, j.name], binary("+", cast(p.whole([t, j], kinds=[1, 2]), type.name), before), [t, j])


def stencil(p, loops):
    name = p.argument(dtype := p.dtype(), [index.extent for index in loops])
    value = element(name, Type(dtype), [index.value for index in loops])
    for _ in range(p.pick([2, 4, 17])):
        near = [formula(f"{index.name} + {p.pick([-1, 0, 0, 1, 2])}") for index in loops[:-1]]
        near.append(formula(f"{loops[-1].name} + {p.pick([-17, -16, -2, -1, 1, 9])}"))
        value = binary("+", value, fallback(element(name, Type(dtype), near), p.scalar(p.pick([0, 1]))))
    return value


def repeats(p, work):
    """An expression beside its own extreme, as in a softmax. Only if it has one value does all stay finite."""
    p.dtypes, p.may_fail = [p.pick(["float32"] * 3 + REALS)], False
    p.flavour = p.pick(["noisy", "noisy", "noisy", "tame", "special"])
    depth = p.pick([1, 1, 1, 3, 9, 17, 64]) if work > 100 else 1
    width = p.pick(items for items in ITEMS if 0 < items <= work // depth)
    i, j, d = p.index(max(1, work // depth // width // 2)), p.index(width), p.index(depth)
    scale = p.scalar(p.pick([0.3, 300.0] + [1e8, 1e12] * 2 * (p.dtypes != ["float16"])))
    value = p.whole([i, j])
    if depth > 1:
        value = p.reduction("sum", [d], binary("*", p.whole([i, d]), p.whole([j, d])))
    value = binary("*", *p.random.sample([value, scale], 2))
    value = binary(p.pick("+-"), value, p.whole([p.pick([i, j])])) if p.chance(0.4) else value
    if p.chance(0.25):
        named = p.let([i, j], value)
        score = lambda a, b: named(a, b)  # noqa: E731
    else:
        defined = p.define([i, j], value, is_inline=p.chance(0.7))
        score = lambda a, b: defined.at(getattr(a, "value", a), getattr(b, "value", b))  # noqa: E731

    def by_row(reducer, item):
        """Named, or written out where it is used."""
        row, k = p.again(i, j)
        if p.chance(0.3):
            return lambda a: p.reduction(reducer, [own := p.index(width)], item(a, own))
        return p.let([row], p.reduction(reducer, [k], item(row, k)))

    a, b = p.again(i, j)
    manner = p.pick(["softmax", "softmax", "logsumexp", "logsumexp", "share", "is largest", "label"])
    if manner == "logsumexp":
        p.let([a], p.reduction("logsumexp", [b], score(a, b)))
    elif manner == "share":
        total = p.let([i], p.reduction("logsumexp", [j], score(i, j)))
        p.let([a, b], function("exp", binary("-", score(a, b), total(a))))
    else:
        peak = p.let([i], p.reduction("max", [j], score(i, j))) if width > 20 else by_row("max", score)
        if manner == "is largest":
            p.let([a, b], compare("==", score(a, b), peak(a)))
        elif manner == "label":
            p.let([a], binary("-", peak(a), score(a, p.gather([a], width) if p.chance(0.5) else literal(0))))
        else:
            weight = p.let([a, b], function("exp", binary("-", score(a, b), peak(a))))
            total = p.let([a := p.again(i)[0]], p.reduction("sum", [b := p.index(width)], weight(a, b)))
            a, b = p.again(i, j)
            p.let([a, b], binary("/", weight(a, b), total(a)))


def products(p, work):
    p.dtypes, p.may_fail = [p.pick(["float32", "float32", "float64", "complex64"])], False
    rows = [p.index(p.pick([1, 3, 40]))] if p.chance(0.5) else []
    k = p.index(max(2, work // 10 if work < 100 else work // math.prod(row.count for row in rows)))
    item = p.whole([*rows, k], values=data.factors)
    if p.chance(0.7):
        p.let(rows, p.reduction("prod", [k], item, p.test(Scope((k,)), 0) if p.chance(0.1) else None))
    else:
        name = p.passed(p.dtypes[0], [3], data.among(1.0, 2.0))
        p.assign(name, [p.gather(rows, 3) if rows else formula("0")], item, [*rows, k], update="*")


def operand(p, scope, type):
    """For a step of that type. Integers that are widened, and those that are not, then agree."""
    value = p.value(scope, p.pick([0, 0, 0, 1]))
    value = value if type.kind == 3 else p.real(value)
    return value if value.type == type and type.is_inexact else cast(value, type.name)


def step(p, scope, type, earlier):
    """The next state, and whether it adds or multiplies its own value. `earlier` reads the state a lag ago."""
    x, old = operand(p, scope, type), earlier(1)
    manners = ["sum", "sum", "reset", "product"] + ["extreme", "clamp"] * (type.kind < 3)
    manners += ["affine", "gated", "average", "filter", "filter"] * type.is_inexact + ["wave"] * (type.kind == 2)
    manner = p.pick(manners + ["wrap"] * (type.kind == 1))
    p.keeps_zero_signs &= manner in ("sum", "reset", "product", "wave")
    gain = p.scalar(p.pick([0.5, 0.25, -0.5, 0.9375, 0.999])) if type.is_inexact else literal(3)
    if manner == "gated":
        gain = p.read(scope, (2,), lambda _: data.between(-1, 1))
    if manner in ("affine", "gated"):
        return binary("+", *p.random.sample([x, binary("*", cast(gain, type.name), old)], 2)), True
    if manner == "average":
        return binary("+", old, binary("*", p.scalar(p.pick([0.5, 0.001])), binary("-", x, earlier(1)))), True
    if manner == "filter":
        for lag in p.random.sample([1, 2, 2, 3, 8, 9, 16, 17], p.pick([1, 2, 3])):
            x = binary(p.pick("+-"), x, binary("*", literal(0.25), earlier(lag)))
        return x, True
    if manner == "product":
        factor = p.read(scope, (2,), data.factors) if type.is_inexact else x
        return binary("*", old, cast(factor, type.name)), True
    if manner == "extreme":
        return binary(p.pick(["min", "max"] + ["xor", "|"] * (type.kind == 1)), old, x), False
    if manner == "clamp":
        value = binary("max", binary("+", old, x), literal(0))
        return (binary("min", value, literal(5)) if p.chance(0.5) else value), True
    if manner == "wave":
        return function("tanh", binary("+", binary("*", literal(0.5), old), x)), True
    if manner == "wrap":
        return binary("%", binary("+", binary("*", old, gain), x), literal(97)), True
    total = binary("+", old, x)
    return (choice(p.test(scope, 0), x, total) if manner == "reset" else total), True


def state_type(p):
    type = Type(p.dtype((1, 2, 3)))
    p.has_gradient &= type.name not in ("float16", "bfloat16")  # it reads rounded states
    return Type("int64") if type.kind == 1 else type


def recurrences(p, work):
    work = p.pick([work, work, 1500, 66_000]) if work > 100 else work
    rows = p.pick([0, 0, 0, 1, 1, 1, 2])
    steps = p.pick([count for count in [*ITEMS, 191, 193, 1023, 1100, 9000, work, work] if count <= work])
    t = p.index(work if rows == 0 else steps)
    loops = loops_for(p, max(1, work // max(steps, 1)), rows)
    axis = p.random.randint(0, rows)
    axes = [*loops[:axis], t, *loops[axis:]]
    type, sign = state_type(p), p.pick("---+")
    scope = Scope((*loops, t), p.pick([1, 1, 1, 3, 17, 18]) if work < 10_000 else 1)
    first = p.scalar(p.pick([0, 0, 1]))
    is_passed = p.chance(0.25)
    shape = [index.extent for index in axes]
    name = p.passed(type.name, shape) if is_passed else p.new(type, shape)

    def at(time):
        return p.own(name, *(time if index is t else index.name for index in axes))

    manner = p.pick(["step"] * 8 + ["window", "all earlier", "first"]) if type.is_inexact and sign == "-" else "step"
    if manner == "step":
        value, _ = step(p, scope, type, lambda lag: fallback(at(f"{t.name} {sign} {lag}"), first))
    elif manner == "first":
        value = binary("+", operand(p, scope, type), choice(compare("<", literal(0), t.value), at("0"), literal(0)))
    else:
        width = p.pick([2, 4, 17, 18]) if manner == "window" or t.count > 70 else t.count
        text = f"range(max(0, {t.name} - {width}), {t.name})" if width != t.count else f"range({t.name})"
        k = Index(p.name("k"), t.extent, width, text, text)
        total = p.reduction("sum", [k], binary("*", at(k.name), literal(2.0 ** -width.bit_length())))
        value, p.keeps_zero_signs = binary("+", operand(p, scope, type), total), False
    if sign == "+":
        t.code = f"reversed({t.code})"
        t.text = f"reversed({t.text})" if is_passed or p.may_fail or p.chance(0.5) else t.text
    p.assign(name, [index.name for index in axes], value, [*loops, t], mark=" in order" * is_passed)
    if p.chance(0.2) and work < 20_000:
        p.let(later := p.again(*axes), p.data(Scope(tuple(later)), 1))


def layers(p, _work):
    """A recurrence of many steps, of which only what reads it is returned."""
    p.may_fail, type = False, Type(p.pick(["float32", "float64"]))
    t, rows = p.index(p.pick([64, 65, 100, 130])), [p.index(p.pick([2, 3, 8, 33])), p.index(p.pick([1, 2, 4]))]

    def given(*indices):
        return cast(p.whole(p.pick([indices, indices, indices[:-1], indices[::2]]), kinds=[2]), type.name)

    name = p.new(type, [index.extent for index in (t, *rows)])
    here = [index.name for index in rows]
    last = fallback(p.own(name, f"{t.name} - 1", *here), literal(0))
    gate = binary("*", function("tanh", given(t, *rows)), literal(0.5))
    value = binary(
        "+", binary("*", gate, last), binary("*", given(t, *rows), cast(p.whole([t, *rows], kinds=[2]), type.name))
    )
    p.assign(name, [t.name, *here], function("tanh", value) if p.chance(0.7) else value, [t, *rows])
    p.results.remove(name)
    t, d, n = p.again(t, *rows)
    item = binary("*", p.own(name, t.name, d.name, n.name), given(t, d, n))
    p.let([t, d], p.reduction("sum", [n], item)) if p.chance(0.7) else p.let([t, d, n], item)
    p.keeps_zero_signs = False


def normalised(p, work):
    """Rows that are scaled by their own totals: with a maximum that cancels or nearly does, weights, or a label."""
    p.may_fail, length = False, p.pick([3, 17, 40])
    count = max(2, min(work, 17_000) // length)
    dtype = p.pick(["float32", "float64"])
    x = p.argument(dtype, [count, length], data.numbers(dtype, "tame"))

    def over(reducer, i, item):
        return p.reduction(reducer, [k := p.index(length)], item(element(x, Type(dtype), [i.value, k.value]), k))

    def shifted(i, value, scale=1):
        return function("exp", binary("-", value, binary("*", top(i), literal(scale))))

    top = p.let([i := p.index(count)], over(p.pick(["max", "max", "min"]), i, lambda value, _: value))
    total = p.let([i := p.index(count)], over("sum", i, lambda value, _: shifted(i, value)))
    i, j = p.index(count), p.index(length)
    if p.chance(0.3):
        label = p.argument("int64", [count], data.subscripts(length, False))
        value = element(x, Type(dtype), [i.value, element(label, Type("int64"), [i.value])])
        p.let([i], binary("/", shifted(i, value, p.pick([1, 1, 0.5])), total(i)))
    else:
        share = binary("/", shifted(i, element(x, Type(dtype), [i.value, j.value]), p.pick([1, 1, 1, 0.5])), total(i))
        p.let([i, j], binary("*", share, p.whole([j], kinds=[2])))


def grids(p, work):
    """Recurrences along two axes, or along one with a reduction over the other."""
    work = p.pick([work, work, 70_000]) if work > 10_000 else work
    rows = [p.index(p.pick([1, 3, 8, 9]))] if p.chance(0.4) and work > 100 else []
    area = work // math.prod(row.count for row in rows)
    type = promote(state_type(p), Type("float32"))
    type = Type("float32") if type.kind == 3 else type
    if p.chance(0.6):
        i = p.index(p.pick([max(1, math.isqrt(area) // 2), p.pick(side for side in SIDES if side <= area)]))
        j, k = p.index(area // i.count), None
    else:
        states = p.pick(side for side in [1, 2, 4, 5, 16, 17, 33, 70] if side * side <= area)
        i, j, k = p.index(area // states**2), p.index(states), p.index(states)
    name, batch = p.new(type, [index.extent for index in (*rows, i, j)]), [row.name for row in rows]
    x = operand(p, Scope((*rows, i, j)), type)

    def near(up, left):
        return fallback(p.own(name, *batch, f"{i.name} - {up}", f"{j.name} - {left}"), literal(0))

    if k:
        item = binary(
            "+", fallback(p.own(name, *batch, f"{i.name} - 1", k.name), literal(0)), p.whole([k, j], kinds=[1])
        )
        best = cast(p.reduction(p.pick(["max", "min"]), [k], item), type.name)
    else:
        best = near(1, p.pick([0, 0, -1]))
        for up, left in p.random.sample([(0, 1), (0, 1), (1, 1), (2, 0), (0, 2)], p.pick([1, 2])):
            best = binary(p.pick(["min", "max"]), best, near(up, left))
    p.assign(name, [*batch, i.name, j.name], binary("+", x, best), [*rows, i, j])


def start(p, loops, type):
    """A state's first value."""
    name = p.new(type, [index.extent for index in loops])
    value = cast(p.whole(loops, kinds=[0, 1]) if p.chance(0.5) else literal(p.pick([0, 1])), type.name)
    p.assign(name, [index.value for index in loops], value, loops)
    return name


def blocks(p, work):
    width = p.pick(side for side in [None, None, None, *SIDES, 1030, 9000] if (side or 1) * 2 <= work)
    steps = work // (width or 1) // 2
    t = p.index(p.pick([0, 1, 2]) if p.chance(0.05) else steps)
    type, row = state_type(p), lambda: [p.index(width)] if width else []
    states = [start(p, row(), type) for _ in range(p.pick([1, 1, 2, 3, 9] if work < 1000 else [1, 1, 2]))]
    total = start(p, [], type) if width and p.chance(0.4) else None
    kept = p.new(type, [t.count, *([width] if width else [])]) if t.count and p.chance(0.6) else None
    with p.block(t):
        for name in states:
            loops = row()
            here = [index.name for index in loops]
            others = [p.own(other, *here) for other in states if other != name] + ([p.own(total)] if total else [])
            if loops and len(states) > 1 and p.chance(0.5):
                others = [fallback(p.own(states[states.index(name) - 1], f"{here[0]} - 1"), literal(0))]
            values = tuple(binary("*", other, literal(0.25)) for other in others) if type.is_inexact else ()
            value, _ = step(p, Scope((t, *loops), values=values), type, lambda _, n=name, at=here: p.own(n, *at))
            p.assign(name, here, value, loops)
        if total:
            reducer = p.pick(["max", "mean" if type.is_inexact else "sum"])
            value = p.reduction(reducer, loops := row(), p.own(states[0], loops[0].name))
            p.assign(total, [], value, [])
        if kept:
            loops = row()
            p.assign(
                kept, [t.name, *(index.name for index in loops)], p.own(states[-1], *(i.name for i in loops)), loops
            )


def binned_steps(p, _work):
    """A block whose steps scatter into its state."""
    t, bins, type = p.index(p.pick([2, 3, 5])), p.pick([3, 40]), Type(p.pick(["float32", "float64"]))
    totals, kept = start(p, [p.index(bins)], type), p.new(type, [t.count, bins])
    with p.block(t):
        i, j = p.index(p.pick([40, 300])), p.index(bins)
        item = cast(p.whole([t, i], kinds=[2]), type.name)
        p.assign(totals, [p.gather([i], bins)], item, [i], update="+")
        p.assign(kept, [t.name, j.name], p.own(totals, j.name), [j])
    p.keeps_zero_signs = False


def scatters(p, work):
    work = p.pick([work, work, 70_000]) if work > 10_000 else work
    columns = [p.index(p.pick([1, 3, 4, 8, 16, 33, 128]))] if p.chance(0.3) and work > 200 else []
    i = p.index(work // math.prod(index.count for index in columns))
    bins = p.pick([1, 2, 8, 255, 257, 4100, max(1, i.count // 9), i.count, 5 * i.count, 300_000])
    bins = min(bins, 300_000 // math.prod(index.count for index in columns))
    manner = p.pick(["data"] * 6 + ["formula", "window", "none"])
    loops, subscript = [i, *columns], p.gather([i], bins)
    if manner == "formula":
        subscript = formula(f"{i.name} * 7 % {bins}")
    elif manner == "window":
        i, k = p.index(i.count // 3), p.index(3)
        loops, subscript, bins = [i, k, *columns], formula(f"{i.name} + {k.name}"), i.count + 3
    scope, dtype = Scope(tuple(loops)), p.dtype((1, 2, 3))
    subscripts = [subscript] * (manner != "none") + [index.value for index in columns]
    shape = [bins] * (manner != "none") + [index.extent for index in columns]
    value, test = p.value(scope, p.pick([0, 0, 1])), p.test(scope, 0) if p.chance(0.25) else None
    if p.chance(0.7):
        is_marked = dtype in REALS and p.chance(0.3)
        name = p.passed(dtype, shape, data.among(-0.0, 0.0, 1.0, -math.nan) if is_marked else None)
    else:
        name = p.new(Type(dtype), shape)
        each = [p.index(extent) for extent in shape]
        p.assign(name, [index.value for index in each], cast(literal(1), dtype), each)
    type, value = Type(dtype), p.stored(value, name)
    value = cast(value, dtype) if type.kind == 1 or value.type.strength <= COUNTER else value
    old = p.own(name, *subscripts)
    manner = p.pick(["+"] * 5 + ["-", "last", "other"] + ["extreme"] * 2 * (type.kind < 3) + ["*"] * (type.kind == 1))
    p.keeps_zero_signs = manner == "last" or (
        manner in "+-" and not p.options["deterministic"] and subscript.text[0] == "x"
    )
    if manner in "+-*":
        p.assign(name, subscripts, term(value), loops, update=manner, test=test)
    else:
        if manner == "extreme":
            value = binary(p.pick(["min", "max"] + (["fmax"] if type.is_inexact else ["xor"])), old, value)
        elif manner == "other":
            value = cast(binary("+", binary("*", old, literal(0.5 if type.is_inexact else 3)), value), dtype)
            p.has_gradient &= i.count < 2000
        p.assign(name, subscripts, value, loops, test=test, mark=" in order")
    if p.chance(0.2) and bins < 5000:
        p.let(later := [p.index(n) for n in shape], p.data(Scope(tuple(later)), 1))


def permutations(p, work):
    """Targets whose subscripts are formulas."""
    width = p.pick([1, 2, 10, 16])
    i = p.index(n := max(1, work // width) * width)
    forms = [([f"({i.name} + 3) % {n}"], [n]), ([f"{i.name} // {width}", f"{i.name} % {width}"], [n // width, width])]
    forms += [([f"{n} - 1 - {i.name}"], [n]), ([f"{i.name} % {width} * {n // width} + {i.name} // {width}"], [n])]
    forms += [([f"{i.name} * 7 % {n}"], [n])] * (n % 7 != 0)
    subscripts, shape = p.pick(forms if n > 1 else forms[:1])
    value = p.data(Scope((i,)), 1)
    p.assign(p.new(value.type, shape), subscripts, value, [i])


def sequences(p, work):
    """Reads of sorts and filters, whose items are exact, and searches."""
    j = p.index(p.pick(items for items in [*ITEMS, 17_000] if 0 < items <= work))
    i = p.index(work // j.count)
    name = p.pick(["sort", "sort", "argsort", "argsort", "filter", "bisect"])
    if name == "bisect":
        i = p.index(work // 12)
        test = compare(p.pick(["<", "<="]), p.whole([j], kinds=[1, 2]), p.whole([i], kinds=[1, 2]))
        write = lambda _: f"first_false({j.count}, lambda {j.name}: {test.code(Context())})"  # noqa: E731
        p.let([i], Expression(f"bisect[{j.name}]({test.text})", INDEX, write))
        return
    item = p.whole(p.pick([[i, j], [i, j], [j, i]]), kinds=[1, 2])
    test = p.whole(p.pick([[i, j], [j]]), kinds=[0]) if name == "filter" or p.chance(0.3) else None
    row, passes = p.name("s"), f" if {test.code(Context())}" if test else ""
    p.code += ["@once", f"def {row}({i.name}):"]
    p.code += [f"    return sequence({name!r}, [({j.name}, {item.code(Context())}) {j.loop}{passes}])"]
    k, shift = p.index(p.pick([1, 3, 8, j.count, j.count])), p.pick([0, 0, 0, 1])
    text = f"{name}[{j.name} in {j.text}]({item.text}{f' if {test.text}' if test else ''})[{k.name} + {shift}]"
    type = INDEX if name == "argsort" else item.type
    value = fallback(Expression(text, type, lambda _: f"item_at({row}({i.name}), {k.name} + {shift})"), literal(1))
    i.is_given = False
    p.let([i, k], binary("+", value, p.whole([i], kinds=[1, 2])) if p.chance(0.3) else value)


FAMILIES = [formulas] * 10 + [contractions, repeats, recurrences, scatters] * 3 + [blocks] * 2
FAMILIES += [windows, nests, invariants, large, products, grids, permutations]
RARE_FAMILIES = {sequences: 29, layers: 59, normalised: 61, binned_steps: 67}  # one seed in that many


def program(seed):
    p = Program(seed)
    rare = [family for family, period in RARE_FAMILIES.items() if seed % period == period - 1]
    p.family = rare[0] if rare else FAMILIES[seed % len(FAMILIES)]
    p.work = p.pick(WORK)
    p.family(p, p.work)
    # What is not returned may be computed where it is read.
    p.results = [name for name in p.results[:-1] if p.chance(0.3)] + p.results[-1:]
    words = set(re.findall(r"\w+", p.source))
    p.arguments = {name: given for name, given in p.arguments.items() if name in words}
    p.scalars = {name: value for name, value in p.scalars.items() if name in words}
    return p
