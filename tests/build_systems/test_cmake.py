"""`orch_add_library` in real CMake projects, in folders with spaces and accents."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from orchestrator.release.fat import CPU_TYPES, fat_file
from tests.build_systems.test_depfile import MAIN, WEIGHTS, CountedOrch, save_weights, write_recipe
from tests.docs.test_examples import ROOT, blocks
from tests.support import run_orch

pytestmark = pytest.mark.needs("cmake", "cc", "make", "ninja")
GENERATORS = ["Unix Makefiles", "Ninja", "Ninja Multi-Config"]
KERNEL = "kernels: {mm: {op: gemm, m: 1, n: 1, k: 1, alpha: 5}}\n"
CALL = """
#include "demo.h"
int main(void) { float a = 2, b = 3, c; demo_mm(&a, &b, &c); return c != 30; }
"""
HEAD = "cmake_minimum_required(VERSION 3.21)\nproject(app {})\ninclude(Orch)\n"
APP = "add_executable(app main.c)\ntarget_link_libraries(app PRIVATE demo)\n"


class Project:
    def __init__(self, folder, modules):
        self.source, self.binary = folder / "mon café", folder / "à bâtir"
        self.source.mkdir()
        self.orch, self.modules = CountedOrch(folder / "bin"), modules

    def write(self, files):
        for name, text in files.items():
            (self.source / name).parent.mkdir(exist_ok=True)
            (self.source / name).write_text(text, "utf-8")

    def configure(self, *flags, generator="Ninja", fails=False):
        own = [f"-DCMAKE_MODULE_PATH={self.modules}", f"-DORCH_EXECUTABLE={self.orch.path}"]
        command = ["cmake", "-G", generator, "-B", self.binary, *own, *flags]
        return self.orch.run(*command, cwd=self.source, fails=fails)

    def build(self, *flags, fails=False):
        return self.orch.run("cmake", "--build", ".", "-j4", *flags, cwd=self.binary, fails=fails)

    def program(self, name="app"):
        return next(path for path in self.binary.rglob(name) if path.is_file())

    def built_ids(self):
        return {json.loads(p.read_text())["id"] for p in self.binary.rglob("manifest.json")}


@pytest.fixture(scope="module")
def modules():
    return Path(run_orch("cmake-dir").stdout.removesuffix("\n"))


@pytest.fixture
def project(tmp_path, modules, needs_cpu):
    needs_cpu("x86_64-sse2")
    return Project(tmp_path, modules)


def test_the_documented_project_builds_and_then_costs_nothing(project):
    recipe = f"targets: [x86_64-avx2, x86_64-sse2]\n{KERNEL}"
    lists = blocks("docs/cmake.md", "cmake")[0]
    project.write({"CMakeLists.txt": lists, "recipes/demo.yaml": recipe, "main.c": CALL})
    project.configure()
    assert project.build() == 1
    subprocess.run([project.program()], check=True)
    assert project.built_ids() == {"demo/x86_64-sse2/default"}
    assert project.build() == 0


@pytest.mark.slow
@pytest.mark.parametrize("generator", GENERATORS)
def test_orch_runs_and_programs_are_linked_just_when_they_must(project, generator):
    source = project.source
    main = MAIN.replace("y[1]);", 'y[1]); printf(" " DEMO_VERSION);')
    # The program's folder comes first, and so has no chance to see the library's rules.
    top = HEAD.format("C") + "add_subdirectory(user)\norch_add_library(demo RECIPE demo.yaml)\n"
    project.write({"CMakeLists.txt": top, "user/CMakeLists.txt": APP, "user/main.c": main})
    save_weights(source / WEIGHTS, 3)
    write_recipe(source, WEIGHTS)
    project.configure(generator=generator)

    def check(printed, relinks=True):
        before = [path.stat().st_mtime_ns for path in project.binary.rglob("app")]
        assert project.build() > 0
        assert subprocess.check_output([project.program()], text=True) == printed
        linked = project.program().stat().st_mtime_ns
        assert (before != [linked]) == relinks
        assert project.build() == 0
        assert project.program().stat().st_mtime_ns == linked

    check("6 0.0.0")
    assert project.configure(generator=generator) == 0
    assert project.build() == 0
    save_weights(source / WEIGHTS, 4)
    check("8 0.0.0")
    (source / "demo.yaml").touch()
    check("8 0.0.0", relinks=False)
    (source / WEIGHTS).rename(source / "w.npy")
    project.build(fails=True)
    assert "expected a readable file" in project.orch.output
    write_recipe(source, budgets={"code_size_bytes": 1})
    for _ in range(2):
        assert project.build(fails=True) > 0
    write_recipe(source, version="2")
    check("8 2")
    write_recipe(source, "later.npy", version="2")
    time.sleep(0.02)
    save_weights(source / "later.npy", 5)
    check("10 2")
    project.build("--target", "clean")
    check("10 2")
    next(p for p in project.binary.rglob("libdemo.a") if "builds" not in p.parts).unlink()
    check("10 2")
    save_weights(source / "w1.npy", 1)
    save_weights(source / "w[1].npy", 6)
    write_recipe(source, "w[1].npy", version="2")
    check("12 2")
    save_weights(source / "w[1].npy", 7)
    check("14 2")


@pytest.mark.slow
@pytest.mark.parametrize("generator", GENERATORS[:2])
def test_brackets_in_the_project_s_folder_are_no_wildcard(project, generator):
    plain = project.source.rename(project.source.with_name("p1"))
    project.source = plain.with_name("p[1]")
    project.binary = project.source / "out"
    for folder in (plain, project.source):
        folder.mkdir(exist_ok=True)
        save_weights(folder / "w.npy", 3)
        write_recipe(folder)
    lists = HEAD.format("C") + "orch_add_library(demo RECIPE demo.yaml)\n" + APP
    project.write({"CMakeLists.txt": lists, "main.c": MAIN})
    project.configure(generator=generator)
    project.build()
    save_weights(project.source / "w.npy", 4)
    assert project.build() == 1
    assert subprocess.check_output([project.program()], text=True) == "8"
    assert project.build() == 0


@pytest.mark.slow
def test_a_target_from_the_catalog_in_place_of_the_recipe_s_is_warned_of(project):
    lists = HEAD.format("C") + "orch_add_library(demo RECIPE demo.yaml)\n"
    project.write({"CMakeLists.txt": lists, "demo.yaml": f"targets: [x86_64-macos]\n{KERNEL}"})
    project.configure()
    project.build("--target", "demo_orch")
    assert "x86_64-macos is for macOS" in " ".join(project.orch.output.split())


@pytest.mark.slow
@pytest.mark.needs("c++")
@pytest.mark.parametrize("generator", GENERATORS[:2])
def test_two_libraries_follow_a_recipe_that_changes_its_name_and_gains_a_program(
    project, generator
):
    lists = f"""
        cmake_minimum_required(VERSION 3.5)
        project(app CXX)
        include("{project.modules}/Orch.cmake")
        orch_add_library(demo RECIPE demo.yaml)
        orch_add_library(more RECIPE other.yaml TARGET x86_64-sse2 OPTION_SET b)
        add_executable(app main.cpp)
        target_link_libraries(app PRIVATE demo::demo more)"""
    other = f"option_sets: {{a: {{}}, b: {{}}}}\n{KERNEL}"
    first = f"name: old\ntargets: [x86_64-sse2]\n{KERNEL}"
    main = '#include "other.h"\n#include "{}"\nint main() {{ {}; return !other_variant(); }}'
    project.write({"CMakeLists.txt": lists, "demo.yaml": first, "other.yaml": other})
    project.write({"main.cpp": main.format("old.h", "old_variant()")})
    project.configure(generator=generator)
    assert project.build() == 2
    assert project.built_ids() == {"old/x86_64-sse2/default", "other/x86_64-sse2/b"}
    save_weights(project.source / "w.npy", 1)
    write_recipe(project.source, option_sets={"z": {}, "y": {}})
    project.write({"main.cpp": main.format("demo.hpp", "DemoP().Run()")})
    project.build()
    subprocess.run([project.program()], check=True)
    assert project.built_ids() == {"demo/x86_64-sse2/z", "other/x86_64-sse2/b"}
    assert list(project.binary.glob("*/include/old.h")) == []
    assert project.build() == 0


@pytest.mark.slow
def test_each_configuration_gets_the_target_for_its_flags(project):
    lists = "add_compile_options($<$<CONFIG:Release>:-mavx2>)\n"
    lists += "orch_add_library(demo RECIPE demo.yaml)\n"
    recipe = f"targets: [x86_64-avx2, x86_64-sse2]\n{KERNEL}"
    project.write({"CMakeLists.txt": HEAD.format("C") + lists + APP})
    project.write({"demo.yaml": recipe, "main.c": CALL})
    project.configure("-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON", generator=GENERATORS[2])
    for configuration, target in (("Debug", b"x86_64-sse2"), ("Release", b"x86_64-avx2")):
        assert project.build("--config", configuration) == 1
        assert target in (project.binary / configuration / "app").read_bytes()
    assert project.build("--config", "Debug") == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "compiler", "flags", "target"),
    [
        ("Linux", "aarch64-linux-gnu-gcc", "-static", "aarch64-neon"),
        (
            "Generic",
            "arm-none-eabi-gcc",
            "-mcpu=cortex-m4 -mfloat-abi=hard -nostdlib -Wl,-emain -ffreestanding",
            "cortex-m4",
        ),
    ],
)
def test_cross_compiling(project, needs, system, compiler, flags, target):
    needs(compiler, "qemu-aarch64")
    toolchain = f"""
        set(CMAKE_SYSTEM_NAME {system})
        set(CMAKE_C_COMPILER {compiler})
        set(CMAKE_C_FLAGS_INIT "{flags}")
        set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)"""
    lists = HEAD.format("C") + "orch_add_library(demo RECIPE demo.yaml)\n" + APP
    project.write({"CMakeLists.txt": lists, "demo.yaml": KERNEL, "main.c": CALL})
    project.write({"cross.cmake": toolchain})
    project.configure("--toolchain", project.source / "cross.cmake")
    project.build()
    assert project.built_ids() == {f"demo/{target}/default"}
    if system == "Linux":
        subprocess.run(["qemu-aarch64", project.program()], check=True)


@pytest.mark.slow
@pytest.mark.needs("qemu-aarch64")
def test_a_failed_verification_fails_every_build(project):
    lists = HEAD.format("C") + "orch_add_library(demo RECIPE demo.yaml TARGET aarch64-dotprod)\n"
    recipe = "kernels: {mm: {op: gemm, dtype: i8, m: 8, n: 8, k: 16}}"
    project.write({"CMakeLists.txt": lists, "demo.yaml": recipe})
    # This emulator's CPU lacks the instructions of the kernel.
    emulator = project.orch.path.with_name("qemu-aarch64")
    emulator.write_text(
        f'#!/bin/sh\n[ "$1" = -cpu ] && shift 2\n'
        f'exec {shutil.which("qemu-aarch64")} -cpu cortex-a53 "$@"\n'
    )
    emulator.chmod(0o755)
    project.configure()
    for _ in range(2):
        assert project.build("--target", "demo_orch", fails=True) == 1
        assert "demo/aarch64-dotprod/default: failed" in project.orch.output
    assert not (project.binary / "demo.orch/libdemo.a").exists()


@pytest.mark.slow
@pytest.mark.needs("gfortran")
@pytest.mark.parametrize("generator", GENERATORS)
def test_the_documented_fortran_program(project, generator):
    page = "docs/languages.md"
    lists = HEAD.format("C Fortran") + "orch_add_library(demo RECIPE demo.yaml)\n"
    project.write({"CMakeLists.txt": lists + APP.replace("main.c", "main.f90")})
    recipe = "targets: [x86_64-sse2]\n" + blocks(page, "yaml")[0]
    project.write({"demo.yaml": recipe, "main.f90": blocks(page, "fortran")[0]})
    project.configure("-DCMAKE_Fortran_FLAGS=-std=f2008 -Wall", generator=generator)
    project.build()
    printed = subprocess.check_output([project.program()], text=True)
    assert [float(each) for each in printed.split()] == [5, 10, 13, 11, 20, 25, 0, 2]
    assert project.build() == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("RECIPE none.yaml", "there is no file"),
        ("RECIPE demo.yaml TARGETS x", "expected orch_add_library("),
        ("RECIPE bad.yaml", "bad.yaml:1: kernels"),
        ("RECIPE demo.yaml", "add C to the project's languages"),
        ("RECIPE demo.yaml TARGET x86_64-avx", "did you mean 'x86_64-avx2'"),
        ("RECIPE demo.yaml TARGET x86_64-sse2 OPTION_SET x", "has no OPTION_SET 'x'"),
    ],
)
def test_mistakes_are_explained(project, arguments, said):
    lists = HEAD.format("NONE") + f"orch_add_library(demo {arguments})"
    project.write({"CMakeLists.txt": lists, "demo.yaml": KERNEL, "bad.yaml": "kernels: 3"})
    is_found_by_the_build = "TARGET " in arguments
    project.configure(fails=not is_found_by_the_build)
    if is_found_by_the_build:
        project.build("--target", "demo_orch", fails=True)
    assert said in " ".join(project.orch.output.split())


@pytest.mark.slow
@pytest.mark.needs("clang")
def test_a_probe_for_two_architectures_gives_a_universal_library(tmp_path):
    recipe = tmp_path / "demo.yaml"
    recipe.write_text(f"targets: [aarch64-macos, x86_64-macos]\n{KERNEL}")
    assert run_orch("cmake-configure", recipe, tmp_path).returncode == 0
    compile_for = ["clang", "-c", tmp_path / "probe.c", "-o", "-", "-target"]
    slices = [
        subprocess.check_output([*compile_for, f"{each}-apple-macos11"])
        for each in ("x86_64", "arm64")
    ]
    (tmp_path / "probe.o").write_bytes(fat_file(dict(zip(CPU_TYPES, slices, strict=True))))
    flags = ["--recipe", recipe, "--probe=probe.o"]
    finished = run_orch("cmake-build", ".", "libdemo.a", *flags, cwd=tmp_path)
    assert finished.returncode == 0, finished.stderr
    assert "x86_64-macos needs AVX, AVX2" in finished.stderr
    libraries = {
        each: (tmp_path / f"builds/demo/{each}-macos/default/libdemo.a").read_bytes()
        for each in CPU_TYPES
    }
    assert (tmp_path / "libdemo.a").read_bytes() == fat_file(libraries)


@pytest.mark.slow
def test_an_installed_module_finds_its_own_orch(tmp_path):
    prefix = tmp_path / "mon env é"
    offline = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    pip = [sys.executable, "-m", "pip", "install", *offline]
    subprocess.run([*pip, "--prefix", prefix, ROOT], check=True)
    [module] = prefix.rglob("Orch.cmake")
    (tmp_path / "CMakeLists.txt").write_text(HEAD.format("NONE") + "message(${ORCH_EXECUTABLE})")
    command = ["cmake", "-B", "out", f"-DCMAKE_MODULE_PATH={module.parent}"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert finished.stderr == f"{prefix}/bin/orch\n"


@pytest.mark.slow
@pytest.mark.parametrize("generator", GENERATORS)
def test_an_installed_package_works_elsewhere_without_orch(project, generator, tmp_path):
    (installing,) = (each for each in blocks("docs/cmake.md", "cmake") if "orch_install" in each)
    own = "add_library(mine STATIC mine.c)\ntarget_link_libraries(mine PUBLIC demo)\n"
    lists = HEAD.format("C") + f"orch_add_library(demo RECIPE demo.yaml)\n{own}{installing}"
    mine = CALL.replace("main", "check")
    project.write({"CMakeLists.txt": lists, "demo.yaml": KERNEL, "mine.c": mine})
    project.configure(generator=generator)
    project.build("--config=Debug")
    prefix = tmp_path / "préfixe là"
    install = ["cmake", "--install", project.binary, "--prefix", tmp_path / "first"]
    subprocess.run(install + ["--config=Debug"] * ("Multi" in generator), check=True)
    (tmp_path / "first").rename(prefix)
    shutil.rmtree(project.binary)

    user = HEAD.format("C").replace("include(Orch)", "find_package(mine REQUIRED)")
    main = '#include "demo.h"\nint check(void);\nint main(void) { return check(); }'
    project.write({"CMakeLists.txt": user + APP.replace("demo", "mine"), "main.c": main})
    project.configure(f"-DCMAKE_PREFIX_PATH={prefix}")
    assert project.build() == 0
    subprocess.run([project.program()], check=True)


@pytest.mark.slow
def test_a_library_that_nothing_links_is_built_too(project):
    lists = HEAD.format("C") + "orch_add_library(demo RECIPE demo.yaml OPTION_SET sped)\n"
    project.write({"CMakeLists.txt": lists, "demo.yaml": KERNEL})
    project.configure()
    project.build(fails=True)
    assert "sped" in project.orch.output
