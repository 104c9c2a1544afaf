"""C++ source for the section `control`. Each peer gets several forms, and its fastest counts."""

from collections.abc import Sequence

from orchestrator.dtypes import DType

_PREAMBLE = """
#include <cstring>
#include <Eigen/Dense>
#include <blasfeo.h>
using namespace Eigen;
template <int R, int C> using At = Map<Matrix<T, R, C>, Aligned64>;
"""

_GAINS = {
    "llt": "kt = s.llt().solve(hp)",
    "inverse": "Matrix<T, M, M> inverse = s.inverse(); kt.noalias() = TIMES(inverse, hp)",
}
_PRODUCTS = {"plain": "(a) * (b)", "lazy": "(a).lazyProduct(b)"}
KALMAN_FORMS = {f"{gain}_{each}": f"Eigen, {gain}" for gain in _GAINS for each in _PRODUCTS}
# The last line keeps P symmetric, without which a filter does not last.
_KALMAN = """
#undef TIMES
#define TIMES(a, b) {product}
extern "C" void {symbol}(T **at) {{
    At<N, N> f(at[0]), q(at[2]), p(at[6]);
    At<M, N> h(at[1]);
    At<M, M> r(at[3]);
    At<M, 1> z(at[4]);
    At<N, 1> x(at[5]), estimate(at[7]);
    Matrix<T, N, 1> prior;
    Matrix<T, N, N> fp;
    Matrix<T, M, N> hp, kt;
    prior.noalias() = TIMES(f, x);
    fp.noalias() = TIMES(f, p);
    p = q;
    p.noalias() += TIMES(fp, f.transpose());
    hp.noalias() = TIMES(h, p);
    Matrix<T, M, M> s = r;
    s.noalias() += TIMES(hp, h.transpose());
    {gain};
    Matrix<T, M, 1> innovation = z;
    innovation.noalias() -= TIMES(h, prior);
    Matrix<T, N, M> k = kt.transpose();
    prior.noalias() += TIMES(k, innovation);
    estimate = x = prior;
    p.noalias() -= TIMES(k, hp);
    p.triangularView<StrictlyUpper>() = p.transpose();
}}
"""

CHOLESKY_FORMS = {
    "llt": ("Eigen", True),
    "llt_in_place": ("Eigen", True),
    "lapack_lower": ("BLASFEO", True),
    "lapack_upper": ("BLASFEO", False),
    "panels": ("BLASFEO, packed", True),
}
"""The peer, and whether L comes out column-major. None has to clear the other triangle. The last
is given its matrix in BLASFEO's own layout, and leaves the factor in it."""
_CHOLESKY = """
namespace size{n} {{
enum {{ N = {n} }};
typedef Matrix<T, N, N> Square;
static void lapack(char triangle, T *a, T *l) {{
    int n = N, info;
    memcpy(l, a, sizeof(Square));
    blasfeo_lapack_{t}potrf(&triangle, &n, l, &n, &info);
}}
static blasfeo_{t}mat packed_a, packed_l;
extern "C" {{
void llt_{n}(T *a, T *l) {{ At<N, N>{{l}} = LLT<Square>(At<N, N>(a)).matrixLLT(); }}
void llt_in_place_{n}(T *a, T *l) {{
    At<N, N> factor(l);
    factor = At<N, N>(a);
    LLT<Ref<Square, Aligned64, OuterStride<N>>> in_place(factor);
}}
void lapack_lower_{n}(T *a, T *l) {{ lapack('l', a, l); }}
void lapack_upper_{n}(T *a, T *l) {{ lapack('u', a, l); }}
void panels_{n}(T *, T *) {{ blasfeo_{t}potrf_l(N, &packed_a, 0, 0, &packed_l, 0, 0); }}
void panels_{n}_checked(T *a, T *l) {{
    for (auto each : {{&packed_a, &packed_l}}) {{
        blasfeo_allocate_{t}mat(N, N, each);
        memset(each->mem, 0, each->memsize);
    }}
    blasfeo_pack_{t}mat(N, N, a, N, &packed_a, 0, 0);
    panels_{n}(a, l);
    blasfeo_unpack_{t}mat(N, N, &packed_l, 0, 0, l, N);
}}
{checked}
}}
}}
"""


def eigen_kalman(states: int, measurements: int, dtype: DType) -> str:
    functions = (
        _KALMAN.format(symbol=f"{gain}_{product}", gain=_GAINS[gain], product=_PRODUCTS[product])
        for gain in _GAINS
        for product in _PRODUCTS
    )
    return _source(dtype, f"enum {{ N = {states}, M = {measurements} }};", *functions)


def cholesky(sizes: Sequence[int], dtype: DType) -> str:
    """Each form has a twin that ends in `_checked`, which prepares it and leaves L in `l`."""
    parts = []
    for n in sizes:
        plain = (f"{form}_{n}" for form in CHOLESKY_FORMS if form != "panels")
        checked = "\n".join(
            f"void {each}_checked(T *a, T *l) {{ {each}(a, l); }}" for each in plain
        )
        parts.append(_CHOLESKY.format(n=n, t="s" if dtype is DType.F32 else "d", checked=checked))
    return _source(dtype, *parts)


def _source(dtype: DType, *parts: str) -> str:
    return "\n".join([f"typedef {dtype.c_name} T;", _PREAMBLE, *parts])
