"""The core and the caches of CPUs that a target may name.

Where a chip's maker chooses the size of a cache, or several cores share it, the figure is one
core's part of a small one: a plan for too small a cache loses little, and one for too large a cache
much. A CPU that is not listed has its instruction set's defaults.
"""

from typing import NamedTuple

from orchestrator.target.core import IN_ORDER, OUT_OF_ORDER, Caches, Core


class KnownCpu(NamedTuple):
    core: Core
    caches: Caches


_CORE_AND_KIB = {
    "cortex-a5 cortex-a8": (IN_ORDER, 16, 128),
    "cortex-a7 cortex-a32 cortex-a34 cortex-a35": (IN_ORDER, 32, 128),
    "cortex-a53 cortex-a55 cortex-a510 cortex-a520": (IN_ORDER, 32, 128),
    "cortex-r5 cortex-r52": (IN_ORDER, 16, 0),
    "cortex-a76 cortex-a77": (OUT_OF_ORDER, 64, 256),
    "neoverse-n1 neoverse-n2 neoverse-v1 a64fx": (OUT_OF_ORDER, 64, 512),
    "neoverse-v2": (OUT_OF_ORDER, 64, 1024),
    "znver1 znver2 znver3": (OUT_OF_ORDER, 32, 512),
    "znver4 skylake-avx512 cascadelake cooperlake": (OUT_OF_ORDER, 32, 1024),
    "znver5": (OUT_OF_ORDER, 48, 1024),
    "icelake-client rocketlake": (OUT_OF_ORDER, 48, 512),
    "icelake-server tigerlake": (OUT_OF_ORDER, 48, 1280),
    "sapphirerapids emeraldrapids graniterapids": (OUT_OF_ORDER, 48, 2048),
}

KNOWN_CPUS = {
    name: KnownCpu(core, Caches(l1 * 1024, l2 * 1024))
    for names, (core, l1, l2) in _CORE_AND_KIB.items()
    for name in names.split()
}
