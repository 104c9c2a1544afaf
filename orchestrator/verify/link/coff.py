"""Links a COFF library: lld-link makes a DLL, whose memory image is embedded in a Linux driver."""

from orchestrator.verify.link.parts import FUNCTION_TABLE, LIBRARY, Driver, compile_functions

# What every Windows C runtime defines. The driver's stack is all mapped, and needs no probing.
RUNTIME = r"""
int _fltused;
__asm__(".text\n.globl __chkstk, ___chkstk_ms\n__chkstk:\n___chkstk_ms:\n"
#ifdef __aarch64__
        "mov x16, -1\nmov x17, -1\n" /* The real one changes these. */
#endif
        "ret");
"""


def link(driver: Driver) -> None:
    from orchestrator.binary.image import lay_out_pe
    from orchestrator.verify.link.embedding import ADDRESS, link_around

    driver.run_tool(
        "lld-link",
        *("-dll", "-noentry", "-nodefaultlib", f"-export:{FUNCTION_TABLE},DATA"),
        *("-out:linked.dll", compile_functions(driver, RUNTIME), LIBRARY),
    )
    link_around(driver, lay_out_pe(driver.folder / "linked.dll", ADDRESS, FUNCTION_TABLE))
