"""Loops and addresses."""

from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from orchestrator.codegen.builder.llvm import POINTER
from orchestrator.ir.matmul import RUNTIME
from orchestrator.target.model import VectorFacts


def _split(value: int) -> tuple[int, int]:
    """Into a multiple of the run-time count and a constant, which may be negative."""
    multiple = (value + RUNTIME // 2) // RUNTIME
    return multiple, value - multiple * RUNTIME


class Flow:
    """Control flow in one function.

    A loop carries a list of values. The body sees them in the list and replaces them there with
    those for the next iteration; after the loop the list holds the last ones.
    """

    def __init__(
        self, function: ir.Function, index: ir.IntType, count: ir.Value | None, facts: VectorFacts
    ) -> None:
        self.builder = ir.IRBuilder(function.append_basic_block("entry"))
        self.index = index
        self._count = count
        self._is_virtual = not facts.names_registers

    def number(self, value: int) -> ir.Value:
        """A size or an offset, which may hold multiples of the run-time count."""
        multiple, constant = _split(value)
        if not multiple:
            return self.index(constant)
        scaled = self.builder.mul(self._count, self.index(multiple))
        return self.builder.add(scaled, self.index(constant)) if constant else scaled

    def advance(self, pointer: ir.Value, element: ir.Type, elements: int) -> ir.Value:
        _, constant = _split(elements)
        for part in (elements - constant, constant):
            if part:
                # A wasm load's own offset does not wrap, so LLVM uses it only with this promise.
                inbounds = self._is_virtual and part == elements
                pointer = self.builder.gep(
                    pointer, [self.number(part)], inbounds, source_etype=element
                )
        return pointer

    def opaque(self, pointer: ir.Value) -> ir.Value:
        """The same pointer in a register of its own, with its origin hidden from LLVM."""
        if self._is_virtual:
            return pointer
        return self.builder.asm(ir.FunctionType(POINTER, [POINTER]), "", "=r,0", [pointer], False)

    def barrier(self) -> None:
        """No instruction, but LLVM moves no load across it."""
        # A fence would mark a wasm object as unfit for linking with shared memory.
        if not self._is_virtual:
            self.builder.fence("acq_rel", "singlethread")

    def keep_alive(self, value: ir.Value) -> None:
        """No instruction, but the value's register stays taken up to here."""
        module, signature = self.builder.module, ir.FunctionType(ir.VoidType(), [], var_arg=True)
        name = "llvm.fake.use"
        self.builder.call(module.globals.get(name) or ir.Function(module, signature, name), [value])

    def stack_buffer(self, size: int, alignment: int) -> ir.Value:
        slot = self.builder.alloca(ir.ArrayType(ir.IntType(8), size))
        slot.align = alignment
        slot.type = POINTER
        return self.opaque(slot)

    def return_if_count_is_zero(self) -> None:
        is_zero = self.builder.icmp_unsigned("==", self._count, self.index(0))
        with self.builder.if_then(is_zero, likely=False):
            self.builder.ret_void()

    @contextmanager
    def repeat(self, count: int, carried: list[ir.Value]) -> Iterator[None]:
        if count == 1:
            yield
            return
        counter = [self.index(count)]
        with self.until(counter, carried):
            yield
            counter[0] = self.builder.sub(counter[0], self.index(1))

    @contextmanager
    def until(self, left: list[ir.Value], carried: list[ir.Value]) -> Iterator[None]:
        """Runs at least once, and until the body has brought `left[0]` to zero."""
        head, phis = self._open(left, carried)
        yield
        self._close(phis, [*left, *carried])
        done = self.builder.append_basic_block("done")
        self.builder.cbranch(self.builder.icmp_unsigned("!=", left[0], self.index(0)), head, done)
        self.builder.position_at_end(done)

    @contextmanager
    def while_fits(
        self, size: int, left: list[ir.Value], carried: list[ir.Value]
    ) -> Iterator[None]:
        """Takes `size` from `left[0]` for as long as there is that much."""
        head, phis = self._open(left, carried)
        body, done = (self.builder.append_basic_block(name) for name in ("body", "done"))
        self.builder.cbranch(
            self.builder.icmp_unsigned(">=", left[0], self.index(size)), body, done
        )
        self.builder.position_at_end(body)
        yield
        self._close(phis, [self.builder.sub(left[0], self.index(size)), *carried])
        self.builder.branch(head)
        self.builder.position_at_end(done)
        left[0], carried[:] = phis[0], phis[1:]

    def _open(
        self, left: list[ir.Value], carried: list[ir.Value]
    ) -> tuple[ir.Block, list[ir.PhiInstr]]:
        before, head = self.builder.block, self.builder.append_basic_block("loop")
        self.builder.branch(head)
        self.builder.position_at_end(head)
        phis = []
        for value in (*left, *carried):
            phis.append(self.builder.phi(value.type))
            phis[-1].add_incoming(value, before)
        left[0], carried[:] = phis[0], phis[1:]
        return head, phis

    def _close(self, phis: list[ir.PhiInstr], values: list[ir.Value]) -> None:
        for phi, value in zip(phis, values, strict=True):
            phi.add_incoming(value, self.builder.block)
