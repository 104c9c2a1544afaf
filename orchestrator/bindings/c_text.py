"""C string literals and parameter lists, made safely from names that users chose."""

import re

import numpy as np

from orchestrator.kernels.spec import Spec
from orchestrator.program.model import Port

# Compilers and standard headers define such names, and a macro would rewrite a parameter.
_MAY_BE_A_MACRO = re.compile(
    r"[A-Z].*|linux|unix|i386|errno|stdin|stdout|stderr|complex|imaginary|noreturn|near|far|small"
)


def c_string(text: str) -> str:
    """A string literal that is also safe inside a comment.

    Quotes, stars, newlines and trigraphs become octal escapes. Unlike hexadecimal ones, those have
    a fixed length, and so never absorb the next character.
    """
    escaped = re.sub(rb"[^\w .:/+-]", lambda match: b"\\%03o" % match[0][0], text.encode())
    return f'"{escaped.decode()}"'


def c_float(number: float) -> str:
    """The shortest literal that gives this very float."""
    return f"{np.float32(number)!s}f"


def kernel_parameters(spec: Spec) -> str:
    pointers = [
        f"{'' if operand.is_written else 'const '}{operand.dtype.c_name} *{operand.name}"
        for operand in spec.operands()
    ]
    return ", ".join([*pointers, "size_t count"] if spec.runtime_key else pointers)


def pointer_to(port: Port) -> str:
    name = port.identifier
    if _MAY_BE_A_MACRO.fullmatch(name):
        name = f" /* {name} */"
    return f"{port.tensor.dtype.c_name} *{name}"
