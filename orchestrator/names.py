"""The rules for names that become C symbols, folders and file names."""

import re
import unicodedata
from typing import NamedTuple

from orchestrator.fields import Mistake, expected

RESET_SUFFIX, PACK_SUFFIX = "_reset", "_pack"
"""After a program's symbol, they name its functions for state and for weights at run time."""
PACK_B_SUFFIX = "_pack_b"
"""After a kernel's symbol, it names the function that packs b."""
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
    r"|NULL|offsetof"
)
# C++ lets no member share its class's name. Private members and the types all start with orch_.
_CLASS_MEMBERS = re.compile(
    r"(set_)?(arg|result)(\d+(_.*)?|_.*)|orch_.*|AllocMode|Run|error_msg|kNum(Args|Results)"
    r"|num_(args|results)|ArgSize|HasNameIndices|Lookup(Arg|Result)Index|ProgramShape"
    r"|hlo_profiling_enabled|profile_counters|hlo_profile_printer_data|set_clock|PrintProfile"
    r"|ResetProfile"
)
# System headers that a recipe's own header must not hide: standard C's, and other common ones.
_HEADERS = """
    alloca assert complex ctype dirent dlfcn endian errno fcntl features fenv float immintrin
    intrin inttypes iso646 limits locale malloc math memory pthread sched semaphore setjmp signal
    stdalign stdarg stdatomic stdbit stdbool stdckdint stddef stdint stdio stdlib stdnoreturn
    string strings syscall tgmath threads time uchar unistd wchar wctype windows arm_neon
"""
_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def identifier(value: object) -> str:
    """Returns a name that C and C++ accept. Like the other rules here, it may raise a Mistake."""
    what = "a C identifier (letters from A to Z, digits and _, with no digit first)"
    words = re.findall("[A-Za-z0-9_]+", without_accents(value))
    corrected = re.sub(r"^(?=\d)", "my_", "_".join(words)) or "mine"
    name = _matching(value, IDENTIFIER_PATTERN, what, corrected)
    if name in KEYWORDS:
        raise expected("a name that is no C or C++ keyword", name, f"try 'my_{name}'")
    return name


def is_taken_by_c(symbol: str) -> bool:
    """Whether the language, or a standard header that ours includes, has this name."""
    return symbol in KEYWORDS or _STANDARD_NAMES.fullmatch(symbol) is not None


def cpp_class(value: object) -> str:
    """`[::][namespace::]...Class`, returned without the leading `::`."""
    example = "write it like robot::Policy"
    if not isinstance(value, str):
        raise expected("a C++ class name", value, example)
    if len(value) > 4 * MAX_NAME_LENGTH:
        raise expected(f"at most {4 * MAX_NAME_LENGTH} characters", len(value), "shorten it")
    parts = value.removeprefix("::").split("::")
    for number, part in enumerate(parts, 1):
        role = "the class name" if number == len(parts) else f"namespace {number}"
        if fault := _cpp_problem(part, is_outermost=number == 1, is_class=number == len(parts)):
            shown = f" ({part!r})" if part else ""
            raise Mistake(f"in cpp_class {value!r}, {role}{shown} {fault}", example)
    return "::".join(parts)


def _cpp_problem(part: str, is_outermost: bool, is_class: bool) -> str | None:
    if not part:
        return "is empty"
    if not re.match("[A-Za-z_]", part):
        return f"starts with {part[0]!r}, which is neither a letter from A to Z nor _"
    if bad := re.search("[^A-Za-z0-9_]", part):
        return f"holds the character {bad[0]!r}; only letters from A to Z, digits and _ are allowed"
    if part in KEYWORDS:
        return "is a C or C++ keyword"
    if is_taken_by_c(part) or (is_outermost and part in ("std", "main")):
        return "is a name that C or C++ already has"
    if is_class and _CLASS_MEMBERS.fullmatch(part):
        return "is kept for a member of the class"
    return None


def default_cpp_class(symbol: str) -> str:
    """`demo_policy` gives `DemoPolicy`.

    It has no namespace, since one named after a recipe such as `index` would clash with the C
    library.
    """
    name = re.sub(r"(?:^|_)([a-z])", lambda match: match[1].upper(), symbol)
    return f"{name}Program" if name == symbol or _CLASS_MEMBERS.fullmatch(name) else name


def folder_name(value: object) -> str:
    """A name that is a valid folder on every system, and needs no quoting in a shell or a glob."""
    corrected = re.sub(r"[^A-Za-z0-9_.+-]+", "-", without_accents(value)).strip(".+-") or "mine"
    what = "a folder name (letters, digits and _, with . + or - between them)"
    name = _matching(value, FOLDER_PATTERN, what, corrected)
    if _WINDOWS_DEVICES.fullmatch(name):
        raise expected("a name that Windows allows for a folder", name, f"try 'my_{name}'")
    return name


def recipe_name(value: object) -> str:
    name = folder_name(identifier(value))
    if name.lower() in _HEADERS.split():
        what = f"a name whose header does not hide the system's <{name.lower()}.h>"
        raise expected(what, name, f"try 'my_{name}'")
    return name


def version(value: object) -> str:
    what = "a version (letters and digits, with . + - or _ between them)"
    return _matching(value, VERSION_PATTERN, what, "1.2.0")


def without_accents(value: object) -> str:
    letters = unicodedata.normalize("NFKD", str(value)[:MAX_NAME_LENGTH])
    return "".join(each for each in letters if not unicodedata.combining(each))


def _matching(value: object, pattern: str, what: str, example: str) -> str:
    if not isinstance(value, str):
        raise expected(what, value, "write one word")
    if len(value) > MAX_NAME_LENGTH:
        raise expected(f"at most {MAX_NAME_LENGTH} characters", len(value), "shorten it")
    if not re.fullmatch(pattern, value):
        raise expected(what, value, f"try '{example}'")
    return value


class Headers(NamedTuple):
    """The files that declare a library to its users, and that belong in include/."""

    c: str
    cpp: str
    fortran: str

    @classmethod
    def of(cls, recipe: str) -> "Headers":
        return cls(f"{recipe}.h", f"{recipe}.hpp", f"{recipe}.f90")

    def present(self, has_programs: bool, has_fortran_module: bool) -> list[str]:
        return [self.c, *[self.cpp] * has_programs, *[self.fortran] * has_fortran_module]


def version_macro(recipe: str) -> str:
    return f"{recipe.upper()}_VERSION"


def packed_b_macro(symbol: str) -> str:
    return f"{symbol.upper()}_PACKED_B_BYTES"


def bytes_macro(symbol: str, memory: str) -> str:
    return f"{symbol}_{memory}_BYTES".upper()


def align_macro(symbol: str, memory: str) -> str:
    return f"{symbol}_{memory}_ALIGN".upper()


def counters_macro(symbol: str) -> str:
    return f"{symbol.upper()}_NUM_COUNTERS"


def weight_count_macro(symbol: str) -> str:
    return f"{symbol.upper()}_WEIGHT_COUNT"


def scale_macros(count_macro: str) -> tuple[str, str]:
    """Those of a quantised port's scale and zero point, given that of its number of elements."""
    stem = count_macro.removesuffix("_COUNT")
    return f"{stem}_SCALE", f"{stem}_ZERO_POINT"


def lookup_symbol(recipe: str, sweep: str) -> str:
    """The function that finds a sweep's kernel by its shape."""
    return f"{recipe}_{sweep}_find"


def sweep_name(recipe: str, lookup: str) -> str:
    """The inverse of `lookup_symbol`."""
    return lookup.removeprefix(f"{recipe}_").removesuffix("_find")


def entry_suffixes(has_state: bool, has_runtime_weights: bool) -> list[str]:
    return ["", *[RESET_SUFFIX] * has_state, *[PACK_SUFFIX] * has_runtime_weights]
