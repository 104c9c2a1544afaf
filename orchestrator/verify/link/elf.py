"""ld.lld makes a static Linux program."""

from orchestrator.target.probe import clang_flags
from orchestrator.verify.link.parts import LIBRARY, Driver, compile_driver, compile_functions


def link(driver: Driver) -> None:
    flags = clang_flags(driver.target)
    inputs = [compile_driver(driver, flags), compile_functions(driver), LIBRARY]
    if needs_soft_float(driver):
        from orchestrator.verify.link.soft_float import provide_helpers

        inputs += provide_helpers(driver)
    # Otherwise one page of the file is mapped twice, and a stray read finds the right constant.
    apart = ("-z", "separate-loadable-segments")
    driver.run_tool("ld.lld", "-static", *apart, "-o", driver.path.name, *inputs)


def needs_soft_float(driver: Driver) -> bool:
    return bool(driver.helpers and driver.target.facts.emulated_types)
