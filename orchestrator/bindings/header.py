"""Renders the headers, and the C source of the metadata object.

They do not depend on the target, so all builds of one option set have the same headers.
"""

from collections.abc import Sequence

import jinja2

from orchestrator import names
from orchestrator.bindings.c_text import c_float, c_string, kernel_parameters
from orchestrator.bindings.comments import describe_kernel
from orchestrator.bindings.counts import count_macros
from orchestrator.bindings.interface import Interface
from orchestrator.kernels.spec import Kernel, Lookup
from orchestrator.names import PACK_B_SUFFIX, scale_macros
from orchestrator.target.variants import name_symbol


def render_header(
    recipe_name: str,
    version: str,
    kernels: Sequence[Kernel],
    lookups: Sequence[Lookup],
    interfaces: Sequence[Interface] = (),
) -> str:
    programs = [each.program for each in interfaces]
    functions = [
        name_symbol(recipe_name),
        *(each.symbol for each in kernels),
        *(each.symbol + PACK_B_SUFFIX for each in kernels if each.spec.packed_b_bytes),
        *(each.symbol for each in lookups),
        *(each.symbol + suffix for each in programs for suffix in each.entry_suffixes),
    ]
    return template("header.h.j2").render(
        name=recipe_name,
        version=version,
        kernels=kernels,
        lookups=lookups,
        interfaces=interfaces,
        count_macros=count_macros(kernels, programs),
        functions=functions,
    )


def render_cpp_header(recipe_name: str, interfaces: Sequence[Interface]) -> str:
    return template("header.hpp.j2").render(name=recipe_name, interfaces=interfaces)


def render_metadata(recipe_name: str, interfaces: Sequence[Interface]) -> str:
    return template("metadata.c.j2").render(name=recipe_name, interfaces=interfaces)


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("orchestrator.bindings"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        c_float=c_float,
        c_string=c_string,
        describe=describe_kernel,
        parameters=kernel_parameters,
        scale_macros=scale_macros,
    )
    environment.globals["names"] = names
    return environment.get_template(name)
