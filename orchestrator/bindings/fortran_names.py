"""Fortran names for C's. They ignore case, start with a letter, and have at most 63 characters."""

import hashlib
from collections.abc import Iterable

_LONGEST = 63
_HASH_DIGITS = 8
# Fortran 2018's. A module or a procedure of such a name would hide the intrinsic from its users.
_INTRINSICS = """
    abs achar acos acosh adjustl adjustr aimag aint all allocated anint any asin asinh associated
    atan atan2 atanh atomic_add atomic_and atomic_cas atomic_define atomic_fetch_add
    atomic_fetch_and atomic_fetch_or atomic_fetch_xor atomic_or atomic_ref atomic_xor bessel_j0
    bessel_j1 bessel_jn bessel_y0 bessel_y1 bessel_yn bge bgt bit_size ble blt btest ceiling char
    cmplx co_broadcast co_max co_min co_reduce co_sum command_argument_count conjg cos cosh coshape
    count cpu_time cshift date_and_time dble digits dim dot_product dprod dshiftl dshiftr eoshift
    epsilon erf erfc erfc_scaled event_query execute_command_line exp exponent extends_type_of
    failed_images findloc floor fraction gamma get_command get_command_argument
    get_environment_variable get_team huge hypot iachar iall iand iany ibclr ibits ibset ichar ieor
    image_index image_status index int ior iparity is_contiguous is_iostat_end is_iostat_eor ishft
    ishftc kind lbound lcobound leadz len len_trim lge lgt lle llt log log10 log_gamma logical
    maskl maskr matmul max maxexponent maxloc maxval merge merge_bits min minexponent minloc minval
    mod modulo move_alloc mvbits nearest new_line nint norm2 not null num_images out_of_range pack
    parity popcnt poppar precision present product radix random_init random_number random_seed
    range rank real reduce repeat reshape rrspacing same_type_as scale scan selected_char_kind
    selected_int_kind selected_real_kind set_exponent shape shifta shiftl shiftr sign sin sinh size
    spacing spread sqrt stopped_images storage_size sum system_clock tan tanh team_number
    this_image tiny trailz transfer transpose trim ubound ucobound unpack verify

    iso_c_binding iso_fortran_env c_associated c_f_pointer c_f_procpointer c_funloc c_loc c_sizeof
    c_bool c_char c_double c_float c_funptr c_int c_int8_t c_int32_t c_int64_t c_null_char
    c_null_funptr c_null_ptr c_ptr c_size_t
"""
INTRINSICS = frozenset(_INTRINSICS.split())


def fortran_names(c_names: Iterable[str], reserved: Iterable[str]) -> dict[str, str]:
    """A distinct name for each, in one scope.

    Of names that collide, the first is kept and later ones are numbered, as in `demo_mm_2`.
    """
    wanted = {name: _valid(name) for name in c_names}
    unnumbered = {name.lower() for name in wanted.values()}
    taken = {name.lower() for name in reserved}
    chosen = {}
    for c_name, stem in wanted.items():
        name, number = stem, 1
        while name.lower() in taken or (number > 1 and name.lower() in unnumbered):
            number += 1
            name = _valid(f"{stem}_{number}")
        taken.add(name.lower())
        chosen[c_name] = name
    return chosen


def _valid(name: str) -> str:
    """A long name ends in a hash of itself, so that it does not depend on the other names."""
    name = f"f{name}" if name.startswith("_") else name
    if len(name) <= _LONGEST:
        return name
    digest = hashlib.sha256(name.encode()).hexdigest()[:_HASH_DIGITS]
    return f"{name[: _LONGEST - _HASH_DIGITS - 1]}_{digest}"
