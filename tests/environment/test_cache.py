"""Whatever happens to the disk cache costs only time."""

import os
import re
import time
from pathlib import Path

import pytest

RIGHT = "[0. 2. 4.]\n"


def test_new_sizes_and_scalars_do_not_recompile(fresh, cache):
    fresh("for n in range(2000, 9000, 100): ricci.run('y[t] = x[t] + g * (y[t-1] ?? n)', x=np.ones(n), g=1 / n, n=n)")
    assert len(list(cache.iterdir())) == 2  # the scan, and its rerun in order


def test_many_processes_fill_one_cache_at_once(fresh, cache, compiler, tmp_path):
    script = """
import multiprocessing
context = multiprocessing.get_context('fork')
barrier = context.Barrier(6)
def work(): barrier.wait(); os.write(1, b'%r\\n' % double().tolist())
workers = [context.Process(target=work) for _ in range(6)]
for worker in workers: worker.start()
for worker in workers: worker.join()"""
    (temporary := tmp_path / "tmp").mkdir()
    variables = dict(RICCI_CXX=compiler(), TMPDIR=temporary, PYTHONWARNINGS="ignore")
    assert fresh(script, **variables) == "[0.0, 2.0, 4.0]\n" * 6
    assert (len(list(cache.iterdir())), list(temporary.iterdir())) == (1, [])
    runs = compiler.runs()
    assert (fresh(**variables), compiler.runs()) == (RIGHT, runs)


def test_a_damaged_entry_is_built_again(fresh, cache):
    assert fresh() == RIGHT
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    flipped = whole[:-3000] + bytes([whole[-3000] ^ 1]) + whole[-2999:]
    for damaged in (whole[:-100], whole[:100], flipped):
        entry.write_bytes(damaged)
        assert fresh() == RIGHT
        assert entry.stat().st_size == len(whole) and entry.read_bytes() != damaged
    entry.unlink()
    os.mkfifo(entry, 0o600)
    assert fresh() == RIGHT
    assert entry.is_file()


def test_old_entries_and_abandoned_drafts_go(fresh, cache):
    cache.mkdir(0o700)
    files = {"kernel-oldest": (300, 9), "kernel-old": (300, 8), "notes": (600, 9)}
    files |= {"kernel-abandoned.draft": (1, 1), "kernel-being-written.draft": (1, 0)}
    for name, (mebibytes, hours) in files.items():
        (cache / name).touch()
        os.truncate(cache / name, mebibytes << 20)
        os.utime(cache / name, (time.time() - 3600 * hours,) * 2)
    assert fresh() == RIGHT
    assert {name for name in files if (cache / name).exists()} == {"kernel-old", "notes", "kernel-being-written.draft"}


def test_a_cache_that_cannot_be_made(fresh):
    assert fresh(RICCI_CACHE_DIR="/dev/null/cache") == RIGHT
    assert fresh(RICCI_CACHE_DIR=None, XDG_CACHE_HOME=None, HOME=None) == RIGHT


def test_the_default_cache_is_private_whatever_the_umask(fresh, tmp_path):
    assert (
        fresh("os.umask(0); print(double())", RICCI_CACHE_DIR=None, XDG_CACHE_HOME="relative", HOME=tmp_path) == RIGHT
    )
    folder = tmp_path / ".cache" / "ricci"
    assert [path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())] == [0o700, 0o600]


SAY_CACHE = "print(*(text for what, _, text in ricci._core.survey() if what == 'cache'))"
NO_GPU = dict(RICCI_CUDA_DRIVER="libabsent.so")


def test_a_full_cache(isolated, cache):
    cache.mkdir()
    script = f"mount('-t tmpfs -o size=4k,mode=700 none {cache}'); print(double(), os.listdir('{cache}')); {SAY_CACHE}"
    assert isolated(script, **NO_GPU).startswith(f"[0. 2. 4.] []\n{cache} cannot be written: No space left on device")


def test_a_cache_that_is_read_only_and_noexec_is_still_read(isolated, cache, compiler):
    path = compiler()
    assert isolated(RICCI_CXX=path) == RIGHT
    script = f"mount('--bind {cache} {cache}'); mount('-o remount,bind,ro,noexec {cache}')\n"
    script += "print(double()); print(ricci.run('y = x + 1', x=1))"
    assert isolated(script, RICCI_CXX=path) == RIGHT + "2\n"
    assert (compiler.runs(), len(list(cache.iterdir()))) == (2, 1)


@pytest.mark.parametrize("way", ["mode", "owner"])
def test_what_another_user_can_write_is_not_trusted(fresh, cache, compiler, way):
    def share(path, mode):
        try:
            path.chmod(mode) if way == "mode" else os.chown(path, os.geteuid() + 1, -1)
        except OSError:
            pytest.skip("only root can give a file away")

    path = compiler()
    assert fresh(RICCI_CXX=path) == RIGHT
    (entry,) = cache.iterdir()
    share(entry, 0o602)
    assert (fresh(RICCI_CXX=path), compiler.runs()) == (RIGHT, 2)
    written = entry.stat()
    share(cache, 0o770)
    assert (fresh(RICCI_CXX=path), compiler.runs()) == (RIGHT, 3)
    assert (list(cache.iterdir()), entry.stat()) == ([entry], written)


def test_a_cache_moved_to_another_processor(isolated, cache, compiler, tmp_path):
    path, other = compiler(), tmp_path / "cpuinfo"
    other.write_text(re.sub(r"(?m)^((?:flags|Features)\s*:) \w+", r"\1", Path("/proc/cpuinfo").read_text()))
    assert isolated(RICCI_CXX=path) == RIGHT
    moved = cache.rename(tmp_path / "moved")
    variables = dict(RICCI_CXX=path, RICCI_CACHE_DIR=moved)
    assert (isolated(**variables), compiler.runs()) == (RIGHT, 1)
    script = f"mount('--bind {other} /proc/cpuinfo'); print(double())"
    assert (isolated(script, **variables), compiler.runs(), len(list(moved.iterdir()))) == (RIGHT, 2, 2)
    other.write_text("")
    assert (isolated(script, **variables), compiler.runs(), len(list(moved.iterdir()))) == (RIGHT, 3, 2)
