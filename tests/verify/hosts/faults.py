"""Kernels that misbehave in each way that a system's layer of the driver has to catch."""

from orchestrator.target import catalog
from tests.support import build_library
from tests.verify.c_kernels import FAULTS, PRELUDE, RIGHT, SPEC
from tests.verify.tamper import reasons, substitute, verify

_IN_C = {
    **{name: FAULTS[name] for name in ("reads_past", "reads_before", "writes_beside")},
    **{name: FAULTS[name] for name in ("one_bit_off", "much_stack", "all_stack")},
    "hangs": ("for (;;) {}", "did not return in time"),
    "hangs_too": ("for (;;) AT(a, 0);", "did not return in time"),
    "reads_null": ("AT(0, 1);", "0x4, which is not its memory"),
    "writes_constant": ("static const int k = 1; *(volatile int *)&k = 2;", "not its memory"),
    "writes_code": ("*(volatile int *)demo_sound = 2;", "not its memory"),
    "runs_data": ("((void (*)(void))c)();", "read"),
    "traps": ("__builtin_debugtrap();", "ran into a trap"),
}
_IN_ASSEMBLY = {
    "x86_64": {
        "illegal": ("ud2", "ran an illegal instruction"),
        "clobbers": ("xor %ebx, %ebx\\n ret", "did not preserve rbx"),
        "climbs": ("mov %rdi, 40(%rsp)\\n ret", "wrote to its caller's stack frame"),
        "loses_its_stack": ("xor %esp, %esp\\n ret", "invalid memory access"),
        "divides": ("xor %ecx, %ecx\\n div %ecx", "raised an arithmetic fault"),
    },
    "aarch64": {
        "illegal": ("udf 0", "ran an illegal instruction"),
        "clobbers": ("mov x19, 0\\n ret", "did not preserve x19"),
        "climbs": ("str x0, [sp]\\n ret", "wrote to its caller's stack frame"),
        "loses_its_stack": ("mov x0, 0\\n mov sp, x0\\n ldr x0, [sp]", "invalid memory access"),
    },
}


def assert_each_fault_is_named(tmp_path, target):
    """Under the native runner, which must also go on to the sound kernel that comes last."""
    in_assembly = _IN_ASSEMBLY[catalog.load(target).architecture]
    source = PRELUDE + f"KERNEL(sound) {{ {RIGHT} }}\n"
    source += "".join(f"KERNEL({name}) {{ {body} }}\n" for name, (body, _) in _IN_C.items())
    for name, (body, _) in in_assembly.items():
        source += f'__attribute__((naked)) KERNEL({name}) {{ __asm__("{body}"); }}\n'
    expected = _IN_C | in_assembly
    folder, manifest = build_library(tmp_path, target, dict.fromkeys([*expected, "sound"], SPEC))

    result = verify(folder, substitute(folder, manifest, source), "native")

    found = reasons(result)
    assert found.pop("sound") is None
    for name, (_, words) in expected.items():
        assert words in (found[name] or "passed"), name
    return result.verification
