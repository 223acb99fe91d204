"""A CPU compiler that is missing, fails or is killed, and temporary directories that will not do."""

import importlib.util
import shutil
import sys

import pytest

RIGHT = "[0. 2. 4.]\n"
REFUSED = "try: double()\nexcept ricci.Error as error: print('refused:', error)\n"


@pytest.fixture
def temporary(tmp_path):
    (tmp_path / "tmp").mkdir()
    return tmp_path / "tmp"


@pytest.mark.parametrize("variables", [dict(PATH="", RICCI_CXX=None), dict(RICCI_CXX="/")], ids=["none", "a folder"])
def test_with_no_compiler_the_interpreter_runs_after_one_warning(start, variables):
    """ricci looks for ziglang where Python looks as ricci is imported."""
    script = "import numpy, sys; sys.path[:] = [p for p in sys.path if 'site-packages' not in p]; import ricci\n"
    script += "for _ in range(2): print(ricci.run('y[i] = 2 * x[i]', x=[0.0, 1, 2]))"
    done = start([sys.executable, "-c", script], PYTHONWARNINGS="always", **variables)
    output = done.stdout + done.stderr
    assert (output.count(RIGHT), output.count("no C++ compiler")) == (2, 1)


def test_a_failing_compiler_is_named_and_leaves_nothing(fresh, compiler, cache, temporary):
    faults = {
        "exit 3": "failed with exit status 3",
        "kill -SEGV $$": "failed with signal 11",
        "printf '\\377\\000\\033noise'; yes | head -c 3000000; exit 1": "\ufffdnoise",
        "exit 0": "made no usable library",
        'echo garbage > "$out"': "made no usable library",
        'c++ "$@" && truncate -s 5000 "$out"': "made no usable library",
        'c++ -shared -x c++ /dev/null -o "$out"': "made no usable library",
        'c++ "$@" && printf xx | dd of="$out" bs=1 seek=4 conv=notrunc': "made a library that cannot be loaded",
        "echo 'kernel.cpp:1:1: virtual memory exhausted'; exit 1": "memory exhausted",
    }
    cases = "".join(f"{k}) {lines};;\n" for k, lines in enumerate(faults))
    path = compiler(f'ulimit -c 0\ncase $FAULT in\n{cases}*) exec c++ "$@";;\nesac')
    script = f"""
for k in range({len(faults)}):
    os.environ['FAULT'] = str(k)
    try: double()
    except ricci.Error as error: print(error, os.listdir('{cache}'), end='@')
del os.environ['FAULT']
print(double())"""
    *errors, last = fresh(script, RICCI_CXX=path, TMPDIR=temporary, PYTHONIOENCODING="utf-8").split("@")
    for error, expected in zip(errors, faults.values(), strict=True):
        assert error.startswith(f"the C++ compiler {path} ") and "RICCI_CXX" in error
        assert expected in error and error.endswith(" []") and len(error) < 5000
    assert (last, list(temporary.iterdir())) == (RIGHT, [])


def test_a_compiler_that_has_gone(fresh, compiler):
    path = compiler()
    output = fresh(f"ricci.run('y = x + 1', x=1); os.remove('{path}')\n{REFUSED}", RICCI_CXX=path)
    assert output.startswith(f"refused: cannot start the C++ compiler {path}: No such file")


def test_an_optimiser_that_fails_is_tried_again_with_less(fresh, compiler):
    assert fresh(RICCI_CXX=compiler('case "$*" in *-O1*) exec c++ "$@";; *) kill -KILL $$;; esac')) == RIGHT


def test_an_interrupted_compiler_is_not_started_again(fresh, compiler):
    script = "import signal; signal.signal(signal.SIGINT, signal.SIG_DFL)\n" + REFUSED
    output = fresh(script, RICCI_CXX=compiler("kill -INT $$"))
    assert (output, compiler.runs()) == ("refused: the C++ compiler was interrupted\n", 1)


def test_a_daemon_that_ignores_its_children_and_has_no_input(fresh):
    assert fresh("import signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN); os.close(0); print(double())") == RIGHT


@pytest.mark.skipif(not shutil.which("clang++"), reason="clang++ is not installed")
def test_clang_compiles_every_form(fresh):
    program = "y[t] = x[t] + 0.5 * (y[t-1] ?? 0); c[k] = 0 for k in range(2); c[a[t]] += y[t]; s = c[k] + sum[t](x[t])"
    script = f"print(ricci.run('{program} for k in range(1)', x=np.ones(4096, 'f4'), a=np.zeros(4096, int)))"
    assert fresh(script, RICCI_CXX="clang++") == "12286.0\n"


def test_processes_killed_while_compiling_leave_no_growing_litter(fresh, compiler, cache, temporary):
    killer = compiler('touch "$TMPDIR/half-an-object.o"; kill -KILL $PPID')
    for _ in range(3):
        assert fresh(RICCI_CXX=killer, TMPDIR=temporary) == ""
        assert (len(list(temporary.iterdir())), list(cache.iterdir())) == (1, [])
    assert (fresh(TMPDIR=temporary), list(temporary.iterdir())) == (RIGHT, [])


def test_a_living_process_keeps_its_folder(fresh, compiler, temporary):
    other = f"RICCI_CXX=false TMPDIR={temporary} {sys.executable} -c \"import ricci; ricci.run('y = exp(x)', x=1)\""
    path = compiler(f'{other} 2>&1 | grep -q "failed with exit status 1" && exec c++ "$@"')
    assert (fresh(RICCI_CXX=path, TMPDIR=temporary), compiler.runs()) == (RIGHT, 1)


def test_a_temporary_directory_that_is_missing(fresh, tmp_path):
    assert fresh(TMPDIR=tmp_path / "missing") == RIGHT


@pytest.mark.parametrize(
    "options", ["ro", "size=4k", "nr_inodes=5"], ids=["read-only", "full", "full for the compiler"]
)
def test_a_temporary_directory_that_takes_no_files(isolated, temporary, options):
    script = f"mount('-t tmpfs -o {options} none {temporary}'); print(double(), os.listdir('{temporary}'))"
    assert isolated(script, TMPDIR=temporary) == "[0. 2. 4.] []\n"


def remount_temporary_directories(option):
    return f"""
for folder in filter(os.path.isdir, ['/tmp', '/var/tmp', '/dev/shm']):
    mount(f'--rbind {{folder}} {{folder}}'); mount(f'-o remount,bind,{option} {{folder}}')
"""


def test_no_temporary_directory_can_be_written(isolated):
    output = isolated(remount_temporary_directories("ro") + REFUSED, TMPDIR=None)
    assert output.startswith("refused: there is no directory in which to compile a kernel; name one in TMPDIR")
    assert "/tmp: Read-only file system" in output


def test_kernels_run_from_memory_or_else_from_a_directory_that_allows_it(isolated, temporary):
    """Without /proc, memory has no name that the loader could open."""
    script = f"""ricci.run('y = x', x=1) {remount_temporary_directories("noexec")}
print(ricci.run('y = x + 1', x=1))
mount('-t tmpfs none /proc')
{REFUSED}
mount('-t tmpfs none {temporary}'); os.environ['TMPDIR'] = '{temporary}'
print(double())"""
    output = isolated(script, TMPDIR=None)
    assert output.startswith("2\nrefused: there is no directory in which to load a compiled kernel")
    assert "/tmp: it is mounted noexec" in output and output.endswith(RIGHT)


def test_a_limit_on_the_size_of_files_kills_nothing(fresh):
    script = "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n"
    script += "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
    assert "File too large" in fresh(script + REFUSED)


def test_a_process_with_no_descriptors_left_recovers(fresh, temporary):
    script = f"""
import resource
ricci.run('y = x', x=1)
limits = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
{REFUSED}
resource.setrlimit(resource.RLIMIT_NOFILE, limits)
print(double())"""
    output = fresh(script, TMPDIR=temporary)
    assert "Too many open files" in output and output.endswith(RIGHT)
    assert list(temporary.iterdir()) == []


@pytest.mark.skipif(not importlib.util.find_spec("ziglang"), reason="ziglang is not installed")
def test_with_no_system_compiler_zig_gives_the_same_bits(fresh, tmp_path):
    script = """
import hashlib
x, a = np.random.default_rng(0).normal(size=(2, 50000)).astype('f4'), np.arange(50000) % 7
own = '#include <algorithm>\\n#include <cmath>\\nfloat h(float v) { return std::max(std::lgamma(v), 1.f); }'
program = '''y[b,t] = h(x[b,t]) + 0.5 * (y[b,t-1] ?? 0); c[k] = 0 for k in range(7); c[a[t]] += y[0,t]
z[b] = tanh(sum[t](x[b,t] * x[1,t])); return y, c, z'''
print(hashlib.sha1(b''.join(r.tobytes() for r in ricci.kernel(program, cpp=own)(x=x, a=a))).hexdigest())
import signal
signal.signal(signal.SIGALRM, signal.default_int_handler)
forever = ricci.kernel('s = x\\nwhile s != 0:\\n  s = s * s')
forever(x=0); signal.setitimer(signal.ITIMER_REAL, 0.05)
try: forever(x=1)
except KeyboardInterrupt: print('interrupted')"""
    output = fresh(script, PATH="", RICCI_CXX=None, HOME=tmp_path / "absent")
    assert output == fresh(script) and output.endswith("\ninterrupted\n") and len(output) == 53
    assert not (tmp_path / "absent").exists()
