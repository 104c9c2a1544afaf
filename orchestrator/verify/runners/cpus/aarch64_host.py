"""The features of an AArch64 host. LLVM reports only a few on Linux, and none on Apple silicon."""

import ctypes
import platform
import re

from orchestrator.target.id_registers import length_feature
from orchestrator.verify.host import HostSystem, this_system

_EVERYWHERE = frozenset({"fp-armv8", "neon"})

_AT_HWCAP, _AT_HWCAP2, _PR_SVE_GET_VL, _LENGTH_MASK = 16, 26, 51, 0xFFFF
_HWCAP = {"fullfp16": 10, "complxnum": 14, "sha3": 17, "dotprod": 20, "sve": 22, "pauth": 30}
_HWCAP2 = {"sve2": 1, "sve-bitperm": 4, "sve-sha3": 5, "fptoint": 8, "i8mm": 13, "cssc": 34}
_HWCAP2 |= {"sve2p1": 36, "mops": 43, "faminmax": 50}

_APPLE_M1 = frozenset({"fullfp16", "dotprod", "complxnum", "sha3", "pauth", "fptoint"})
_AFTER_M1 = ("i8mm", "cssc")


def host_features() -> frozenset[str]:
    if this_system() is HostSystem.LINUX:
        # There a library cannot see the features, as in gVisor, which calls itself Linux 4.4.
        if [int(each) for each in re.findall(r"\d+", platform.release())[:2]] < [4, 11]:
            return _EVERYWHERE
        libc = ctypes.CDLL(None)
        libc.getauxval.restype = ctypes.c_ulong
        hwcap, hwcap2 = (libc.getauxval(ctypes.c_ulong(key)) for key in (_AT_HWCAP, _AT_HWCAP2))
        return linux_features(hwcap, hwcap2, libc.prctl(_PR_SVE_GET_VL, 0, 0, 0, 0))
    if this_system() is HostSystem.MACOS:
        return _EVERYWHERE.union(_APPLE_M1, filter(_is_on_this_mac, _AFTER_M1))
    return _EVERYWHERE


def linux_features(hwcap: int, hwcap2: int, sve_answer: int) -> frozenset[str]:
    """`sve_answer` is what prctl returns for PR_SVE_GET_VL: -1 without SVE."""
    words = ((hwcap, _HWCAP), (hwcap2, _HWCAP2))
    found = [feature for word, bits in words for feature, bit in bits.items() if word >> bit & 1]
    if sve_answer > 0:
        found.append(length_feature(8 * (sve_answer & _LENGTH_MASK)))
    return _EVERYWHERE.union(found)


def _is_on_this_mac(feature: str) -> bool:
    """A name that this macOS does not know leaves the answer at 0."""
    answer, size = ctypes.c_int(0), ctypes.c_size_t(ctypes.sizeof(ctypes.c_int))
    name = f"hw.optional.arm.FEAT_{feature.upper()}".encode()
    nothing = (None, ctypes.c_size_t(0))
    ctypes.CDLL(None).sysctlbyname(name, ctypes.byref(answer), ctypes.byref(size), *nothing)
    return bool(answer.value)
