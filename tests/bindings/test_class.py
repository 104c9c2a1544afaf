"""The C++ classes, compiled and run as their users do."""

import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from orchestrator.pipeline.make import make_build
from orchestrator.program.graph import Graph
from tests.support import build_programs, dense_layers, describe_programs

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-Wshadow", "-Wconversion"]
GENERATE_ALL = dict.fromkeys(
    ["gen_name_to_index", "gen_program_shape", "gen_hlo_profile_printer_data"], True
)
W = np.array([[1, 2], [3, 4], [5, 6]], np.float32)


def step(op, *args, **keys):
    return {"op": op, "args": list(args), **keys}


def tensor(*shape, dtype="f32"):
    return {"dtype": dtype, "shape": list(shape)}


ONE = {
    "full": {
        "cpp_class": "::robot::arm::Full",
        **GENERATE_ALL,
        "inputs": {"x": tensor(2, 3), "shift": tensor(2)},
        "constants": {"w": W, "wt": W.T},
        "steps": {
            "a": step("matmul", "x", "w"),
            "b": step("matmul", "a", "wt"),
            "c": step("matmul", "b", "w"),
            "y": step("add", "c", "shift"),
            "z": step("neg", "x"),
        },
        "outputs": ["y", "z"],
    },
    # Two of these names meet members of the class, and two meet macros.
    "plain": {
        "inputs": {name: tensor(2, dtype="f64") for name in ("data", "size", "I", "errno")},
        "steps": {
            "a": step("mul", "data", "size"),
            "b": step("mul", "I", "errno"),
            "y": step("mul", "a", "b"),
        },
        "outputs": ["y"],
    },
}
TWO = {
    "constant": {
        "gen_program_shape": True,
        "inputs": {"x": tensor(6)},
        "steps": {"ones": step("add", "x", 1), "y": step("reduce", "ones", fn="sum")},
        "outputs": ["y"],
    }
}


def compile_with(compiler, flags, source, folders, output):
    libraries = [path for folder in folders for path in folder.glob("lib*.a")]
    includes = [f"-I{folder}" for folder in folders]
    subprocess.run(
        [compiler, *STRICT, *flags, *includes, source, *libraries, "-o", output], check=True
    )
    return output


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("classes")
    recipes = {"one": ONE, "two": TWO}
    return [build_programs(root, "x86_64-sse2", p, name=name)[0] for name, p in recipes.items()]


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("g++", "-std=c++11 -fsanitize=address,undefined"),
        pytest.param("g++", "-std=gnu++20 -O2", marks=pytest.mark.slow),
        pytest.param("clang++", "-std=c++11", marks=pytest.mark.slow),
        pytest.param("clang++", "-std=c++20 -O2", marks=pytest.mark.slow),
    ],
)
def test_every_member(folders, tmp_path, needs, needs_cpu, compiler, flags):
    needs(compiler)
    needs_cpu("x86_64-sse2")
    flags = [*flags.split(), "-fno-exceptions", "-fno-rtti"]
    source = Path(__file__).with_name("members.cpp")
    program = compile_with(compiler, flags, source, folders, tmp_path / "members")
    finished = subprocess.run([program], capture_output=True, text=True)
    assert (finished.stdout, finished.stderr) == ("done\n", "")


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_the_c_header_declares_a_program(folders, tmp_path, needs, compiler):
    needs(compiler)
    (tmp_path / "main.c").write_text("""
        #include "one.h"
        void (*full)(const float *, const float *, float *, float *, void *, uint64_t *) = one_full;
        char scratch[ONE_FULL_SCRATCH_BYTES], aligned[64 % ONE_FULL_SCRATCH_ALIGN ? -1 : 1];
        char counted[ONE_FULL_NUM_COUNTERS == 5 ? 1 : -1];
        int main(void) { return one_full_program_shape.num_args; }\n""")
    compile_with(compiler, ["-std=c99"], tmp_path / "main.c", folders, tmp_path / "main")
    declaration = "one_full(const float *x, const float *shift, float *y, float *z, void *scratch, "
    assert declaration in (folders[0] / "one.h").read_text()


def test_the_classes_need_no_library_but_orchs(folders, tmp_path, needs):
    needs("g++")
    (tmp_path / "use.cpp").write_text("""
        #include "two.hpp"
        float use() { TwoConstant program; return program.Run() ? program.result0() : 0; }
    """)
    flags = ["-std=c++11", "-O1", "-nostdinc++", "-nostdlib", "-shared", "-fPIC", "-Wl,-z,defs"]
    flags += ["-fno-stack-protector", "-fno-exceptions"]
    compile_with("g++", flags, tmp_path / "use.cpp", folders[1:], tmp_path / "use.so")


def test_tensor_names_stay_text(tmp_path, needs, needs_cpu):
    needs("g++")
    needs_cpu("x86_64-sse2")
    given, made = 'in*/ "é"\n#error ??/', "%s//\\"
    program = {
        **GENERATE_ALL,
        "inputs": {"x": tensor(4)},
        "steps": {"y": step("neg", "x")},
        "outputs": ["y"],
    }
    build = renamed(describe_programs(tmp_path, "x86_64-sse2", {"net": program}), given, made)
    make_build(build, tmp_path / "out")
    (tmp_path / "main.cpp").write_text("""
        #include "demo.hpp"
        int main(int, char **names) {
            DemoNet net(DemoNet::AllocMode::RESULTS_PROFILES_AND_TEMPS_ONLY);
            net.Run();
            printf("%d|%d|%s|%s|%s", net.LookupArgIndex(names[1]), net.LookupResultIndex(names[2]),
                   net.ProgramShape()->args[0].name,
                   net.hlo_profile_printer_data()->counters[0].name, net.error_msg());
        }
    """)
    main = compile_with(
        "g++", ["-std=c++11"], tmp_path / "main.cpp", [tmp_path / "out"], tmp_path / "main"
    )
    printed = subprocess.check_output([main, given, made]).decode()
    assert printed == f"0|0|{given}|{made}|argument 0 ({given}) was never set"


def renamed(build, given, made):
    """With names that only a model file can bring."""
    (program,) = build.programs
    (only,), vector = program.graph.steps, program.graph.tensors["x"]
    steps = (replace(only, name=made, args=(given,)),)
    graph = Graph({given: vector}, {}, steps, (made,), {given: vector, made: vector})
    return replace(build, programs=(replace(program, graph=graph),))


PROFILER = """
#include "demo.hpp"
uint64_t demo_net_clock() { static uint64_t now; return now += 7; }
int main() {
    static DemoNet net;
    net.Run();
    net.ResetProfile();
    net.PrintProfile();
    for (int i = 0; i < 200; ++i) net.Run();
    net.PrintProfile();
    return !(net.hlo_profiling_enabled() && net.profile_counters()[0]);
}
"""


@pytest.mark.parametrize(
    ("target", "cpu"), [("x86_64-sse2", "x86_64"), ("aarch64-neon", "aarch64")]
)
def test_the_profile_is_printed(tmp_path, needs, target, cpu):
    needs(f"{cpu}-linux-gnu-g++", f"qemu-{cpu}")
    folder, _ = build_programs(tmp_path, target, {"net": dense_layers([64, 64, 8]) | GENERATE_ALL})
    (tmp_path / "main.cpp").write_text(PROFILER)
    main = compile_with(
        f"{cpu}-linux-gnu-g++", ["-static"], tmp_path / "main.cpp", [folder], tmp_path / "main"
    )
    lines = subprocess.check_output([f"qemu-{cpu}", main], text=True).splitlines()
    assert lines[:2] == ["demo_net: 0 runs", "demo_net: 200 runs"]
    first, second = (line.split() for line in lines[3:])
    assert (first[4:], second[4:]) == (["p0", "s0", "h0"], ["p1", "s1", "y"])
    assert int(first[2]) == 2 * 64 * 64 + 64 + 64
    assert float(first[0]) > float(second[0]) > 7
    assert float(first[1][:-1]) + float(second[1][:-1]) == pytest.approx(100, abs=0.11)


@pytest.mark.needs("arm-linux-gnueabihf-gcc", "qemu-arm")
def test_without_a_readable_counter_the_user_supplies_the_clock(tmp_path):
    folder, made = build_programs(
        tmp_path, "armv7-neon", {"net": dense_layers([4, 4]) | GENERATE_ALL}
    )
    assert (made.error, made.undefined_symbols) == (None, ["demo_net_clock"])
    (tmp_path / "main.c").write_text("""
        #include "demo.h"
        uint64_t demo_net_clock(void) { static uint64_t now = 4294967295u; return now += 7; }
        static _Alignas(64) char scratch[DEMO_NET_SCRATCH_BYTES + 1];
        int main(void) {
            float x[4] = {0}, y[4];
            uint64_t counters[DEMO_NET_NUM_COUNTERS] = {30};
            demo_net(x, y, scratch, counters);
            return (int)counters[0];
        }
    """)
    main = compile_with(
        "arm-linux-gnueabihf-gcc", ["-static"], tmp_path / "main.c", [folder], tmp_path / "main"
    )
    assert subprocess.run(["qemu-arm", main]).returncode == 37
