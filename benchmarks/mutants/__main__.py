"""Prints how many builds with one flipped bit the verifier catches. Fails if it misses one."""

import argparse
import sys
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path

from benchmarks.mutants.study import KINDS, TARGETS, WRONG, study
from orchestrator.target import catalog
from orchestrator.verify.runners.native import runs_natively


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.mutants", description=__doc__)
    parser.add_argument("rounds", type=int, nargs="?", default=100)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    parser.add_argument("--target", action="append", choices=TARGETS, help="default: all")
    parser.add_argument("--kind", action="append", choices=KINDS, help="default: all")
    given, missed = parser.parse_args(), 0
    for target, kind in product(given.target or TARGETS, given.kind or KINDS):
        if not TARGETS[target][0] and not runs_natively(catalog.load(target)):
            print(f"{target} {kind}: left out, since this CPU cannot run it")
            continue
        made, caught = Counter(), Counter()
        with tempfile.TemporaryDirectory() as folder:
            for text, effect, failed in study(target, kind, given.rounds, given.seed, Path(folder)):
                made[effect] += 1
                caught[effect] += failed
                if effect in WRONG and not failed:
                    missed += 1
                    print(f"missed on {target}: {text} ({effect})", flush=True)
        for effect in sorted(made):
            counts = f"{made[effect]} mutants, {caught[effect]} caught"
            print(f"{target} {kind}: {effect}: {counts}", flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
