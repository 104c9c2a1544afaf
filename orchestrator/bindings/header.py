"""The C header. It knows no target, so one option set's header is the same for all."""

import re
from collections.abc import Sequence

import jinja2

from orchestrator.bindings.comments import describe_kernel
from orchestrator.kernels.spec import Kernel, Lookup, Spec


def render_header(
    recipe_name: str, version: str, kernels: Sequence[Kernel], lookups: Sequence[Lookup]
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("orchestrator.bindings"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(c_string=_c_string, describe=describe_kernel, parameters=_parameters)
    return environment.get_template("header.h.j2").render(
        name=recipe_name, version=version, kernels=kernels, lookups=lookups
    )


def _parameters(spec: Spec) -> str:
    pointers = [
        f"{'' if operand.is_written else 'const '}{spec.dtype.c_name} *{operand.name}"
        for operand in spec.operands()
    ]
    return ", ".join([*pointers, "size_t count"] if spec.runtime_key else pointers)


def _c_string(text: str) -> str:
    """Octal escapes keep out quotes, line ends and trigraphs, and never swallow what follows."""
    escaped = re.sub(rb"[^\w .+-]", lambda match: b"\\%03o" % match[0][0], text.encode())
    return f'"{escaped.decode()}"'
