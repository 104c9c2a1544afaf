"""The batch loops around each algorithm."""

from orchestrator.codegen.builder.cursor import Cursor
from orchestrator.codegen.builder.vectors import VectorBuilder
from orchestrator.codegen.linalg.blocks import Submatrix
from orchestrator.codegen.linalg.cholesky import emit_cholesky
from orchestrator.codegen.linalg.lu import emit_lu
from orchestrator.codegen.linalg.substitution import emit_substitution
from orchestrator.codegen.linalg.symmetric import emit_symmetric
from orchestrator.codegen.linalg.tiles import Tiles
from orchestrator.ir.linalg import Method, Substitution
from orchestrator.ir.matmul import Matmul
from orchestrator.planner.caches import LINE_BYTES
from orchestrator.planner.triangular import TriangularPlan


def emit_triangular(vectors: VectorBuilder, start: Cursor, plan: TriangularPlan) -> None:
    # With fast-math flags, LLVM could drop the NaN that says that a matrix is singular.
    tiles, work = Tiles(vectors.without_fast_math(), plan), plan.work
    buffer = vectors.flow.stack_buffer(plan.buffer_bytes, LINE_BYTES) if plan.buffer_bytes else None
    for at in start.nested_loops("batch", dict(enumerate(work.batch))):
        if isinstance(work, Matmul):
            emit_symmetric(tiles, work, at, buffer)
            continue
        corners = [Submatrix(tiles.vectors, at[each], *each.strides[-2:]) for each in work.accesses]
        if isinstance(work, Substitution):
            emit_substitution(tiles, work, *corners)
        elif work.method is Method.LU:
            emit_lu(tiles, work, *corners)
        else:
            emit_cholesky(tiles, work, *corners)
