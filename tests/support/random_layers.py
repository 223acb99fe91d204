"""Random recurrent layers: a state with some axes, gates and inputs that have only some of them, and what reads it."""

import random

import numpy as np


class Layer:
    """`source`, and the `shapes` of its arguments. Time is `t`."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.axes = self.pick(["d", "bd", "bd", "dn", "bdn", "bdn", "bdn"])
        self.extents = dict(t=self.pick([4, 7, 8, 13, 24, 37]), b=self.pick([1, 2, 3]))
        self.extents |= dict(d=self.pick([3, 8, 16, 21, 40]), n=self.pick([2, 4, 8]))
        self.time_at = self.pick([0, 1, 1, 9])
        self.shapes, self.before = {}, []
        self.spelling = self.pick(["statement", "statement", "block", "block", "border", "backwards"])
        self.source = "\n".join(self.block() if self.spelling == "block" else self.statements())

    def pick(self, choices):
        return self.random.choice(choices)

    def subscripts(self, axes, time="t"):
        place = min(self.time_at, len(axes))
        return ",".join([*axes[:place], *[time] * bool(time), *axes[place:]])

    def argument(self, axes, time="t"):
        name = f"x{len(self.shapes)}"
        self.shapes[name] = [self.extents[axis] for axis in self.subscripts(axes, time and "t").split(",") if axis]
        return f"{name}[{self.subscripts(axes, time)}]" if self.shapes[name] else name

    def some_axes(self):
        return self.pick([self.axes, self.axes[:2], self.axes[::2], self.axes[1:], self.axes[:-1]])

    def operand(self, axes=None):
        """An argument, or a map of two that may have a name."""
        axes = self.some_axes() if axes is None else axes
        value = self.argument(axes, self.pick(["t", "t", "t", ""]) if axes != self.axes else "t")
        if self.random.random() < 0.3:
            value = f"{self.pick(['sin', 'tanh', 'sigmoid'])}({value} * {self.argument(axes[-1:], '')})"
            if "t" in value.partition("[")[2].partition("]")[0] and self.random.random() < 0.6:
                name = f"m{len(self.before)}[{self.subscripts(axes)}]"
                self.before.append(f"{name} = {value}")
                lag = self.pick(["t+1"] if self.spelling == "border" else ["t-1", "t+1"])
                is_lagged = self.spelling != "block" and self.random.random() < 0.3
                return f"({name} + ({name.replace('t', lag)} ?? 0.5))" if is_lagged else name
        return value

    def step(self, last, before_last=None):
        gate, fresh = f"sigmoid({self.operand()})", f"{self.operand()} * {self.operand(self.axes)}"
        forms = [f"{gate} * {last} + {fresh}"] * 3 + [f"tanh({gate} * {last} + {fresh})", f"0.5 * {last} + {fresh}"]
        return self.pick(forms + [f"0.5 * {gate} * {last} - 0.25 * {before_last} + {fresh}"] * bool(before_last))

    def readout(self, state):
        """The lines at one step, which give `y`."""
        rest, last = self.axes[:-1], self.axes[-1]
        whole = f"y[{self.subscripts(self.axes)}] = {state} * {self.operand()}"
        summed = f"sum[{last}]({state} * {self.operand(self.axes[::2] if len(self.axes) == 3 else self.axes)})"
        target = f"y[{self.subscripts(rest)}]"
        return self.pick([whole, f"{target} = {summed}", f"{target} = sin({summed}) * {self.operand(rest)}"])

    def statements(self):
        def at(time):
            return f"h[{self.subscripts(self.axes, time)}]"

        start = self.pick(["0", self.argument(self.axes, "")])
        sign = "+" if self.spelling == "backwards" else "-"
        if self.spelling == "border":
            ranges = ", ".join(f"{axis} in range({self.extents[axis]})" for axis in self.axes)
            lines = [f"{at('0')} = 0.5 + {start} for {ranges}", f"{at('t')} = {self.step(at('t-1'))}"]
        else:
            lines = [f"{at('t')} = " + self.step(f"({at(f't{sign}1')} ?? {start})", f"({at(f't{sign}2')} ?? 0)")]
        state, ending = at("t"), self.pick(["y", "y", "stacked", "pooled", "last", "h", "both", "loss", "squashed"])
        if ending == "stacked":
            state = f"g[{self.subscripts(self.axes)}]"
            lines.append(f"{state} = 0.5 * (g[{self.subscripts(self.axes, f't{sign}1')}] ?? 0) + sin({at('t')})")
        if ending == "pooled":
            lines.append(f"y[{','.join(self.axes)}] = tanh(0.1 * sum[t]({state}))")
        elif ending == "last":
            lines.append(f"y[{','.join(self.axes)}] = sin({at(str(self.extents['t'] - 1))})")
        elif ending != "h":
            lines.append(self.readout(state))
        result = lines[-1].partition(" =")[0]
        if ending == "both":
            lines += [f"f[{','.join(self.axes)}] = {at(self.pick(['-1', '-1', '0']))}", "return y, f"]
        elif ending == "loss":
            lines.append(f"l = sum{result[1:]}({result} ** 2)")
        elif ending == "squashed":
            lines.append(f"z{result[1:]} = tanh({result})")
        return self.before + lines

    def block(self):
        state = f"h[{','.join(self.axes)}]"
        ranges = ", ".join(f"{axis} in range({self.extents[axis]})" for axis in self.axes)
        lines = [f"{state} = {self.pick(['0.0', self.argument(self.axes, '')])} for {ranges}"]
        steps = self.pick(["range({})"] * 3 + ["reversed(range({}))", "range(1, {})", "range(1, {}, 2)"])
        lines.append(f"for t in {steps.format(self.extents['t'])}:")
        if len(self.axes) > 1 and self.random.random() < 0.4:
            key, error = self.argument(self.axes[::2] if len(self.axes) == 3 else "n"[: "n" in self.axes] or "d"), "u"
            error += f"[{','.join(self.axes[:-1])}]"
            lines.append(f"    {error} = {self.operand(self.axes[:-1])} - sum[{self.axes[-1]}]({key} * {state})")
            lines.append(f"    {state} += 0.02 * {key} * {error}")
        else:
            lines.append(f"    {state} = {self.step(state)}")
        lines.append("    " + self.readout(state))
        if "range(1, " in steps:
            result = lines[-1].split()[0]
            whole = ", ".join(f"{axis} in range({self.extents[axis]})" for axis in result[2:-1].split(","))
            lines.insert(0, f"{result} = 0.0 for {whole}")
        return [*self.before, *lines, self.pick(["return y", "return y", "return y, h"])]

    def arguments(self, seed=0, dtype=np.float64):
        draw = np.random.default_rng(seed)
        names = [name for name in self.shapes if f"{name}[" in self.source or not self.shapes[name]]
        used = [name for name in names if any(f"{name}{end}" in self.source + "\n" for end in "[ )\n")]
        return {name: np.asarray(draw.uniform(-1, 1, self.shapes[name]), dtype) for name in used}
