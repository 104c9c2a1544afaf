"""Users' projects find, link and run what was released."""

import os
import shlex
import shutil
import subprocess

import pytest

from orchestrator import manifest
from orchestrator.bindings.cmake import cmake_package
from tests.marks import slow_except
from tests.release.project import ARM

MAIN = r"""
#include <stdio.h>
#include "demo.hpp"

int main() {
    const float a[4] = {1, 2, 3, 4}, b[4] = {5, 6, 7, 8};
    Twice twice;
    demo_mm(a, b, static_cast<float *>(twice.arg_data(0)));
    twice.Run();
    printf("%s %g %g", DEMO_VERSION, twice.result0(0), twice.result0(3));
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.13)
project(app CXX)
find_package(demo 1.1 REQUIRED)
find_package(demo REQUIRED)
add_executable(app main.cpp)
target_link_libraries(app PRIVATE demo::demo)
"""
TOOLS = {"x86_64-sse2": ("g++", []), "aarch64-neon": ("aarch64-linux-gnu-g++", ["qemu-aarch64"])}


def run(*command, **options):
    finished = subprocess.run(command, capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.mark.needs("cmake", "make", "pkg-config", "tar")
@pytest.mark.parametrize("target", slow_except(TOOLS, "x86_64-sse2"))
@pytest.mark.parametrize("way", ["archive", "build folder", "pkg-config"])
def test_a_consumer_builds_and_runs(released, tmp_path, needs, target, way):
    compiler, emulator = TOOLS[target]
    needs(compiler, *emulator)
    prefix, stem = tmp_path / "third party", f"demo-1.2.0-{target}-speed"
    if way == "build folder":
        shutil.copytree(released / f"build/demo/{target}/speed", prefix)
    else:
        run("tar", "-xf", released / f"dist/{stem}.tar.gz", cwd=tmp_path)
        (tmp_path / stem).rename(prefix)
    (tmp_path / "main.cpp").write_text(MAIN)
    if way == "pkg-config":
        environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
        flags = shlex.split(run("pkg-config", "--cflags", "--libs", "demo >= 1.2", env=environment))
        run(compiler, "-static", "main.cpp", *flags, "-o", "app", cwd=tmp_path)
    else:
        (tmp_path / "CMakeLists.txt").write_text(PROJECT)
        settings = [f"-DCMAKE_CXX_COMPILER={compiler}", "-DCMAKE_EXE_LINKER_FLAGS=-static"]
        if emulator:
            package = prefix / "lib/cmake/demo" if way == "archive" else prefix
            settings += ["-DCMAKE_SYSTEM_NAME=Linux", f"-Ddemo_DIR={package}"]
        else:
            settings += [f"-DCMAKE_PREFIX_PATH={prefix}"]
        run("cmake", *settings, ".", cwd=tmp_path)
        run("cmake", "--build", ".", cwd=tmp_path)
    assert run(*emulator, tmp_path / "app") == "1.2.0 38 100"


@pytest.mark.needs("cmake", "make")
@pytest.mark.parametrize(
    ("version", "pointer_bytes", "accepted", "refused"),
    [
        (
            "1.10.0",
            8,
            ["", "1", "1.9", "1.10 EXACT", "0.5...2", "1...1.10"],
            ["1.11", "2", "0.9", "1.9 EXACT", "1...<1.10", "2...3"],
        ),
        ("v2.1.0-rc1", 8, ["", "2.1"], ["2.1.0 EXACT", "1"]),
        ("nightly", 8, [""], ["0", "1"]),
        ("3f9c2e1", 8, [""], ["3"]),
        ("1.0", 4, [], ["", "1.0"]),
    ],
)
def test_versions(released, tmp_path, version, pointer_bytes, accepted, refused):
    build = manifest.read(released / "build" / ARM).model_copy(update={"version": version})
    for name, text in cmake_package(build).items():
        (tmp_path / name).write_text(text)
    lines = ["cmake_minimum_required(VERSION 3.19)", "project(app NONE)"]
    lines.append(f"set(CMAKE_SIZEOF_VOID_P {pointer_bytes})")
    for request in accepted + refused:
        lines.append(f'find_package(demo {request} QUIET PATHS "{tmp_path}" NO_DEFAULT_PATH)')
        lines.append('message(STATUS "found=${demo_FOUND}")')
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    answers = [line[-1] for line in run("cmake", ".", cwd=tmp_path).split() if "found=" in line]
    assert answers == ["1"] * len(accepted) + ["0"] * len(refused)


@pytest.mark.needs("cmake", "make")
@pytest.mark.parametrize(
    ("triple", "suited"),
    [
        ("aarch64-unknown-linux-gnu", ["Linux", "Android", "Generic"]),
        ("arm64-apple-macosx11.0.0", ["Darwin", "Generic"]),
        ("x86_64-pc-windows-msvc", ["Windows", "Generic"]),
    ],
)
def test_a_build_for_another_system_is_passed_over(released, tmp_path, triple, suited):
    build = manifest.read(released / "build" / ARM)
    target = build.target.model_copy(update={"triple": triple})
    for name, text in cmake_package(build.model_copy(update={"target": target})).items():
        (tmp_path / name).write_text(text)
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.13)
        project(app NONE)
        foreach(CMAKE_SYSTEM_NAME Linux Android Darwin Windows Emscripten Generic)
          find_package(demo QUIET PATHS "{tmp_path}" NO_DEFAULT_PATH)
          message(STATUS "${{CMAKE_SYSTEM_NAME}}=${{demo_FOUND}}")
        endforeach()
    """)
    words = run("cmake", ".", cwd=tmp_path).split()
    assert [word.removesuffix("=1") for word in words if word.endswith("=1")] == suited


WITH_PKG_CONFIG = """
cmake_minimum_required(VERSION 3.13)
project(app CXX)
find_package(PkgConfig REQUIRED)
pkg_check_modules(demo REQUIRED IMPORTED_TARGET demo)
add_executable(app main.cpp)
target_link_libraries(app PRIVATE PkgConfig::demo)
"""


@pytest.mark.slow
@pytest.mark.needs("cmake", "make", "pkg-config", "tar", "g++")
@pytest.mark.parametrize(
    ("way", "link"),
    [
        ("find_package", "lib"),
        ("find_package", "lib/cmake/demo"),
        ("find_package", "lib moved away"),
        ("pkg-config", "lib"),
        ("pkg-config", "lib/pkgconfig"),
        ("pkg_check_modules", "lib"),
    ],
)
def test_a_package_is_found_through_a_link(released, tmp_path, needs_cpu, way, link):
    needs_cpu("x86_64-sse2")
    root, stem = tmp_path / "root", "demo-1.2.0-x86_64-sse2-speed"
    run("tar", "-xf", released / f"dist/{stem}.tar.gz", cwd=tmp_path)
    if link == "lib moved away":
        (tmp_path / stem).rename(root)
        (root / "lib").symlink_to((root / "lib").rename(tmp_path / "disk"))
    else:
        (root / link).parent.mkdir(parents=True)
        (root / link).symlink_to((tmp_path / stem).rename(root / "usr") / link)
    (tmp_path / "main.cpp").write_text(MAIN)
    if way == "pkg-config":
        environment = os.environ | {"PKG_CONFIG_PATH": str(root / "lib/pkgconfig")}
        flags = shlex.split(run("pkg-config", "--cflags", "--libs", "demo", env=environment))
        run("g++", "main.cpp", *flags, "-o", "app", cwd=tmp_path)
    else:
        project = PROJECT if way == "find_package" else WITH_PKG_CONFIG
        (tmp_path / "CMakeLists.txt").write_text(project)
        run("cmake", f"-DCMAKE_PREFIX_PATH={root}", ".", cwd=tmp_path)
        run("cmake", "--build", ".", cwd=tmp_path)
    assert run(tmp_path / "app") == "1.2.0 38 100"
