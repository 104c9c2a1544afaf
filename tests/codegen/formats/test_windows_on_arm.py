"""aarch64-windows, as LLVM's lld-link and the verifier meet it."""

import re

import pytest

from tests.codegen.formats.libraries import PUBLIC, run
from tests.verify.tamper import verify

pytestmark = pytest.mark.needs("lld-link", "llvm-readobj")

USER = """
#include "demo.h"
/* Microsoft's C runtime has this. */
void __chkstk(void) {}
__declspec(dllexport) void work(float *p) {
    demo_deep(p, p, p);
    demo_p(p, p, p);
    demo_net(p, p, p);
    demo_wide(p, p, p, p, p, p);
    demo_sq_find(2, 4, 4)(p, p, p);
}
"""


@pytest.mark.parametrize("kind", [["/dll", "/noentry"], ["/entry:work", "/subsystem:console"]])
def test_it_links_and_each_frame_can_be_unwound(library, tmp_path, kind):
    built = library("aarch64-windows")
    assert built.made.undefined_symbols == ["__chkstk"]
    user = built.compile(USER, tmp_path / "user.obj")
    flags = ["/machine:arm64", "/nodefaultlib", "/wx", "/opt:ref", "/debug:symtab", "/out:linked"]
    run("lld-link", *kind, *flags, user, built.archive, cwd=tmp_path)
    entries = run("llvm-readobj", "--unwind", tmp_path / "linked").split("RuntimeFunction")
    by_name = {found[1]: e for e in entries if (found := re.search(r"Function: (\S+)", e))}
    assert {"demo_deep", "demo_net", "demo_wide"} <= by_name.keys() & PUBLIC
    # Its large frame is realigned, so only the frame pointer leads back to the caller.
    assert re.search(r"(mov|add) fp, sp.*stp x29, (x30|lr)", by_name["demo_deep"], re.DOTALL)


@pytest.mark.slow
@pytest.mark.needs("qemu-aarch64")
def test_probed_frames_weights_and_tables_pass(library):
    built = library("aarch64-windows")
    assert built.made.kernels[-1].stack_bytes > 8192
    verdict = verify(*built, "qemu").verification
    assert (verdict.status, verdict.reason) == ("passed", None)
    assert "x18 reserved" in verdict.note
