"""A CMake project outside the checkout can use ricci."""

import re
import shutil
from pathlib import Path

import pytest
from programs import BUILD, ROOT, output_of

CMAKE = re.findall(r"(?m)^CMAKE_COMMAND:INTERNAL=(.*)", (BUILD / "CMakeCache.txt").read_text())[0]
NO_PYTHON = "-DCMAKE_DISABLE_FIND_PACKAGE_Python=ON"


def configured(source, build, *options):
    output_of(CMAKE, "-S", source, "-B", build, *options)
    return build


def consumer(folder, *options):
    return configured(
        shutil.copytree(Path(__file__).parent / "consumer", folder / "source"), folder / "build", *options
    )


def targets(build):
    return set(re.findall(r"(\w+)\.dir", (build / "CMakeFiles/TargetDirectories.txt").read_text()))


def check_it_runs(build):
    output_of(CMAKE, "--build", build)
    assert output_of(build / "from_cpp") == "3\n"
    assert re.fullmatch(r"\d+\.\d+\.\d+\n", output_of(build / "from_c"))


def test_find_package_after_a_move(tmp_path):
    output_of(CMAKE, "--install", BUILD, "--component", "ricci", "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    assert not any(str(ROOT) in path.read_text() for path in prefix.rglob("*.cmake"))
    check_it_runs(consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}"))


def test_add_subdirectory_brings_only_the_libraries(tmp_path):
    build = consumer(tmp_path, f"-DCHECKOUT={ROOT}", NO_PYTHON)
    assert "BUILD_TESTING:BOOL=ON" in (build / "CMakeCache.txt").read_text()
    configured(tmp_path / "source", build)  # Now the parent's option is set before ricci is added.
    assert targets(build) - {"edit_cache", "rebuild_cache"} == {"from_c", "from_cpp", "ricci", "ricci_c"}
    assert "file(INSTALL" not in (build / "ricci/cmake_install.cmake").read_text()


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_add_subdirectory_builds(tmp_path):
    build = consumer(tmp_path, f"-DCHECKOUT={ROOT}", "-DCMAKE_UNITY_BUILD=ON")
    check_it_runs(build)


def test_a_wheel_without_tests_needs_and_installs_nothing(tmp_path):
    configured(ROOT, tmp_path, "-DBUILD_TESTING=OFF", "-DRICCI_EXAMPLES=OFF", "-DSKBUILD=2", NO_PYTHON)
    assert targets(tmp_path) - {"edit_cache", "rebuild_cache"} == {"ricci", "ricci_c"}
    assert "file(INSTALL" not in (tmp_path / "cmake_install.cmake").read_text()
