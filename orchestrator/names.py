"""The rules for names that become C symbols, folders and file names."""

import re

from orchestrator.fields import expected

MAX_NAME_LENGTH = 100
IDENTIFIER_PATTERN = r"^[A-Za-z_][A-Za-z0-9_]*$"
FOLDER_PATTERN = r"^[A-Za-z0-9_]([A-Za-z0-9_.+-]*[A-Za-z0-9_+-])?$"
VERSION_PATTERN = r"^[A-Za-z0-9]([A-Za-z0-9_.+-]*[A-Za-z0-9])?$"

_KEYWORDS = """
    _Alignas _Alignof _Atomic _BitInt _Bool _Complex _Decimal128 _Decimal32 _Decimal64 _Generic
    _Imaginary _Noreturn _Static_assert _Thread_local alignas alignof and and_eq asm auto bitand
    bitor bool break case catch char char16_t char32_t char8_t class co_await co_return co_yield
    compl concept const const_cast consteval constexpr constinit continue decltype default delete
    do double dynamic_cast else enum explicit export extern false float for friend goto if inline
    int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected
    public register reinterpret_cast requires restrict return short signed sizeof static
    static_assert static_cast struct switch template this thread_local throw true try typedef
    typeid typename typeof typeof_unqual union unsigned using virtual void volatile wchar_t while
    xor xor_eq
"""
KEYWORDS = frozenset(_KEYWORDS.split())
_STANDARD_NAMES = re.compile(
    r"(size|ssize|ptrdiff|max_align|nullptr|wint|u?int(_least|_fast)?(\d+|ptr|max))_t"
    r"|(U?INT(_LEAST|_FAST)?(\d+|PTR|MAX)|SIZE|PTRDIFF|WCHAR|WINT|SIG_ATOMIC)_(MIN|MAX|WIDTH|C)"
)
_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def identifier(value: object) -> str:
    """A name that C and C++ accept. Like the other rules, raises a Mistake otherwise."""
    what = "a C identifier (letters, digits and _, with no digit first)"
    mended = re.sub(r"^(?=\d|$)", "my_", re.sub(r"[^A-Za-z0-9_]", "_", str(value)))
    name = _matching(value, IDENTIFIER_PATTERN, what, mended)
    if name in KEYWORDS:
        raise expected("a name that is no C or C++ keyword", name, f"try 'my_{name}'")
    return name


def is_taken_by_c(symbol: str) -> bool:
    """Whether the language, or a standard header that ours includes, has this name."""
    return symbol in KEYWORDS or _STANDARD_NAMES.fullmatch(symbol) is not None


def folder_name(value: object) -> str:
    """A name that is one folder on every system, and one plain word to a shell or a glob."""
    mended = re.sub(r"[^A-Za-z0-9_.+-]+", "-", str(value)).strip(".+-") or "mine"
    what = "a folder name (letters, digits and _, with . + or - between them)"
    name = _matching(value, FOLDER_PATTERN, what, mended)
    if _WINDOWS_DEVICES.fullmatch(name):
        raise expected("a name that Windows allows for a folder", name, f"try 'my_{name}'")
    return name


def recipe_name(value: object) -> str:
    return folder_name(identifier(value))


def version(value: object) -> str:
    what = "a version (letters and digits, with . + - or _ between them)"
    return _matching(value, VERSION_PATTERN, what, "1.2.0")


def _matching(value: object, pattern: str, what: str, example: str) -> str:
    if not isinstance(value, str):
        raise expected(what, value, "write one word")
    if len(value) > MAX_NAME_LENGTH:
        raise expected(f"at most {MAX_NAME_LENGTH} characters", len(value), "shorten it")
    if not re.fullmatch(pattern, value):
        raise expected(what, value, f"try '{example}'")
    return value
