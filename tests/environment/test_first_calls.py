"""A tiny first call is interpreted while the compiler runs, and gives the kernel's bits."""

import os
import random
import re

import numpy as np
import pytest
import random_pipelines
import random_programs
import random_sequences
from seeds import CHOSEN

import ricci

TINY = "def tiny(): return ricci.run('y[t] = x[t] + 0.5 * (y[t-1] ?? 0)', x=np.ones(3))\n"
RIGHT = "[1.   1.5  1.75]\n"
SEEDS = CHOSEN or range(12)


@pytest.fixture
def held(compiler, tmp_path):
    """A compiler that waits until the script calls go()."""
    path = compiler(f'while [ ! -e {tmp_path}/go ]; do sleep 0.01; done; exec c++ "$@"')
    return dict(script=TINY + f"def go(): open('{tmp_path}/go', 'w')\n", path=path)


def test_the_second_call_takes_over_what_the_first_has_started(fresh, held, compiler, cache):
    script = f"print(tiny()); print(os.listdir('{cache}')); go(); print(tiny()); print(len(os.listdir('{cache}')))"
    assert (fresh(held["script"] + script, RICCI_CXX=held["path"]), compiler.runs()) == (f"{RIGHT}[]\n{RIGHT}1\n", 1)


def test_a_process_stores_the_kernel_as_it_exits(fresh, held, compiler, tmp_path):
    (tmp_path / "tmp").mkdir()
    assert fresh(held["script"] + "print(tiny()); go()", RICCI_CXX=held["path"], TMPDIR=tmp_path / "tmp") == RIGHT
    assert not list((tmp_path / "tmp").iterdir())
    assert (fresh(TINY + "tiny(); print(tiny())", RICCI_CXX=held["path"]), compiler.runs()) == (RIGHT, 1)


def test_a_parent_waits_for_its_own_child_and_keeps_the_compile(fresh, compiler):
    script = "tiny()\nif (child := os.fork()) == 0: import time; time.sleep(1); sys.exit()\n"
    script += "assert os.wait()[0] == child; print(tiny())"
    output = fresh(TINY + script, RICCI_CXX=compiler('exec c++ "$@"'), PYTHONWARNINGS="ignore")
    assert (output, compiler.runs()) == (RIGHT, 1)


def test_a_compiler_that_fails_is_named_by_the_second_call(fresh):
    output = fresh(TINY + 3 * "try: print(tiny())\nexcept ricci.Error as error: print(error)\n", RICCI_CXX="false")
    assert output.startswith(RIGHT) and (output.count(RIGHT), output.count("the C++ compiler ")) == (1, 2)


def test_a_forked_worker_stores_its_kernel(fresh, cache):
    script = TINY + "if os.fork() == 0: tiny(); os._exit(0)\nos.wait()"
    assert (fresh(script, PYTHONWARNINGS="ignore"), len(list(cache.iterdir()))) == ("", 1)


def test_no_more_compilers_run_ahead_than_there_are_threads(fresh, compiler, tmp_path):
    path = compiler(f'mkdir {tmp_path}/running.$$; ls -d {tmp_path}/running.* | wc -l >> {tmp_path}/counts\n'
                    f'c++ "$@"; rmdir {tmp_path}/running.$$')  # fmt: skip
    script = "print([int(ricci.run(f'y = x + {k}', x=np.array(1))) for k in range(1, 6)])"
    assert fresh(script, RICCI_CXX=path, RICCI_THREADS=1) == "[2, 3, 4, 5, 6]\n"
    assert compiler.runs() == 5 and max(map(int, (tmp_path / "counts").read_text().split())) <= 2


class Exact:
    """Maps, recurrences and loops of the operations that IEEE 754 defines."""

    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(seed)
        self.options = dict(regroup=self.random.random() < 0.9)
        inputs = ["a[b,t]", "c[t]", "n[t]", "g", "0.1", "3", "t"]
        forms = [
            f"y[b,t] = a[b,t] + {self.value(inputs)}",
            f"u[b,t] = a[b,t] * {self.value(inputs)}; y[b,t] = u[b,t] + {self.value([*inputs, 'u[b,t]'])}",
            f"y[b,t] = a[b,t] - {self.value([*inputs, *['(y[b,t-1] ?? 1)'] * 4])}",
            f"y[b] = a[b,0]\nfor t in range(len(c)):\n  y[b] = a[b,t] + {self.value([*inputs, *['y[b]'] * 4])}",
            f"y[b,t] = a[b,n[t]] * {self.value(inputs)}",
            f"y[b] = argmax[t](a[b,t] * {self.value(inputs)})",
        ]
        self.source = self.random.choice(forms)

    def value(self, leaves, depth=3):
        if depth == 0:
            return self.random.choice(leaves)
        forms = ["({} + {})", "({} - {})", "({} * {})", "({} * {} + {})", "({} - {} * {})", "({} / {})", "(-{})"]
        forms += ["min({}, {})", "fmax({}, {})", "sqrt(abs({}))", "round({})", "({} if {} < {} else 2)", "({} ** 2)"]
        forms += ["float16({})", "int32({})", "({} / 3)", "(1 / sqrt({}))", "clip({}, 0, 2)", "(g * g + {})"]
        parts = [self.value(leaves, self.random.randrange(depth)) for _ in range(3)]
        return self.random.choice(forms).format(*parts)

    def arguments(self, draw):
        numbers = np.random.default_rng(self.seed)
        dtype, steps = numbers.choice(["f2", "f4", "f4", "f8"]), numbers.choice([3, 9, 40])
        a = numbers.normal(size=(numbers.choice([1, 20]), steps))
        a.flat[numbers.integers(a.size, size=3)] = numbers.choice([0.0, -0.0, 1e-40, np.inf, np.nan, 0.5], 3)
        given = dict(a=a.astype(dtype), c=numbers.normal(size=steps).astype(dtype), g=0.3)
        given["n"] = numbers.integers(steps + (self.seed % 7 == 0), size=steps, dtype="i4")
        given = {name: value for name, value in given.items() if name in re.findall(r"\w+", self.source)}
        shape = a.shape if "y[b,t]" in self.source else len(a)
        return given | (dict(out=np.zeros(shape, numbers.choice(["f2", "f4", "f8"]))) if self.seed % 3 == 0 else {})


def bits_of(kernel, arguments):
    try:
        result = kernel(**arguments)
    except ricci.Error as error:
        result = np.array(str(error))
    arrays = [*(result if isinstance(result, tuple) else [result]), *arguments.values()]
    return [(array[array == array].tobytes(), (array == array).tobytes()) for array in map(np.asarray, arrays)]


def interpreted_alike(program, cache):
    """Whether the first call has been interpreted."""
    print(program.source, program.options)
    kernel = ricci.kernel(program.source, **program.options)
    cache.mkdir(0o700)
    os.environ["RICCI_CACHE_DIR"] = str(cache)
    first, stored = bits_of(kernel, program.arguments(0)), len(list(cache.iterdir()))
    assert first == bits_of(kernel, program.arguments(0))
    return stored == 0 < len(list(cache.iterdir()))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "kind",
    [
        Exact,
        *(
            pytest.param(module.Program, marks=pytest.mark.slow)
            for module in (random_programs, random_pipelines, random_sequences)
        ),
    ],
)
def test_the_first_call_has_the_bits_of_the_second(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("RICCI_CACHE_DIR", "")
    interpreted = sum(interpreted_alike(kind(seed), tmp_path / str(seed)) for seed in SEEDS)
    print(interpreted, "interpreted")
    assert interpreted >= len(SEEDS) // 3 or kind is not Exact
