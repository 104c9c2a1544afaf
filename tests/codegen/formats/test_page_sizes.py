"""The driver carries Mach-O and COFF images, and Linux on AArch64 has pages of three sizes."""

from itertools import combinations

import lief
import pytest

from orchestrator.verify.link import link_driver
from orchestrator.verify.link.parts import Driver
from tests.codegen.formats.libraries import TARGETS, programs
from tests.support import describe_programs


@pytest.mark.parametrize("target", ["aarch64-macos", "windows-arm"])
def test_no_large_page_holds_two_segments(library, target, tmp_path):
    resolved = describe_programs(tmp_path, target, programs(1), targets=TARGETS).target
    # A clock counts in writable data.
    driver = Driver(resolved, tmp_path / "driver", ["demo_net", "clock"], ["clock"], [])
    link_driver(driver, library(target).archive.read_bytes())

    linked, page = lief.parse(driver.path), 1 << 16
    loaded = [each for each in linked.segments if each.type == lief.ELF.Segment.TYPE.LOAD]
    assert {(each.virtual_address - each.file_offset) % page for each in loaded} == {0}
    pages = [
        set(range(s.virtual_address // page, (s.virtual_address + s.virtual_size - 1) // page + 1))
        for s in loaded
    ]
    assert [one & other for one, other in combinations(pages, 2) if one & other] == []
