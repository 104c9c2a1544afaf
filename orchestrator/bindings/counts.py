"""The names of the macros that give the number of elements in a program's inputs and outputs."""

from collections.abc import Sequence

from orchestrator.kernels.spec import Kernel
from orchestrator.names import scale_macros, weight_count_macro
from orchestrator.program.model import Port, Program


def count_macros(kernels: Sequence[Kernel], programs: Sequence[Program]) -> dict[str, list[str]]:
    """For each program's name, the macros of its arguments and then of its results.

    Macros can collide: `x` and `X` are the same in upper case, and input `b_c` of program `a` meets
    input `c` of program `a_b`. The first keeps the name, and later ones are numbered, as in
    `DEMO_P_X_2_COUNT`. A quantised port's other macros get the same number.
    """
    stems = {
        program.name: [
            (f"{program.symbol}_{port.identifier}".upper(), port)
            for port in (*program.arguments, *program.results)
        ]
        for program in programs
    }
    unnumbered = {f"{stem}_COUNT" for own in stems.values() for stem, _ in own}
    # A macro would also rewrite a function, a class or a namespace of its name.
    taken = {each.symbol for each in kernels} | {each.symbol for each in programs}
    taken.update(weight_count_macro(each.symbol) for each in programs if each.graph.trained)
    taken.update(part for each in programs for part in (each.cpp_class or "").split("::"))

    def is_taken(macro: str, port: Port) -> bool:
        others = scale_macros(macro) if port.quantization else ()
        return not taken.isdisjoint([macro, *others])

    def claim(stem: str, port: Port) -> str:
        macro, number = f"{stem}_COUNT", 1
        while is_taken(macro, port) or (number > 1 and macro in unnumbered):
            number += 1
            macro = f"{stem}_{number}_COUNT"
        taken.add(macro)
        return macro

    return {name: [claim(*each) for each in own] for name, own in stems.items()}
