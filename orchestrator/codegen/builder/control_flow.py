"""Loops, addresses, and the barriers that keep LLVM from rearranging what was emitted."""

from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from orchestrator.codegen.builder.llvm import POINTER, mark_unlikely
from orchestrator.ir.sizes import split_size
from orchestrator.target.model import CpuFacts


class ControlFlow:
    """Writes the loops of one function. Each is a `with` block, and has a name in the LLVM IR.

    Values that change from one iteration to the next go in the list `carried`. On entry the loop
    puts phi nodes in their place, and the body must replace those with the next iteration's
    values. After the loop, the list holds the last ones.
    """

    def __init__(
        self, function: ir.Function, index: ir.IntType, count: ir.Value | None, facts: CpuFacts
    ) -> None:
        self.builder = ir.IRBuilder(function.append_basic_block("entry"))
        self.index = index
        self._count = count
        self._is_wasm = not facts.names_registers

    def size(self, size: int) -> ir.Value:
        """A size or an offset, which may depend on the run-time count."""
        multiple, constant = split_size(size)
        if not multiple:
            return self.index(constant)
        scaled = self.builder.mul(self._count, self.index(multiple))
        return self.builder.add(scaled, self.index(constant)) if constant else scaled

    def advance(self, pointer: ir.Value, element: ir.Type, elements: int) -> ir.Value:
        # The constant part is added last, so that it can become a load's own offset.
        _, constant = split_size(elements)
        for part in (elements - constant, constant):
            if part:
                # In wasm that offset does not wrap, so LLVM uses it only for an `inbounds` address.
                inbounds = self._is_wasm and part == elements
                pointer = self.builder.gep(
                    pointer, [self.size(part)], inbounds, source_etype=element
                )
        return pointer

    def opaque(self, value: ir.Value) -> ir.Value:
        """The same pointer or integer in a register of its own, its origin hidden from LLVM."""
        if self._is_wasm:
            return value
        kind = value.type if isinstance(value.type, ir.IntType) else POINTER
        return self.builder.asm(ir.FunctionType(kind, [kind]), "", "=r,0", [value], False)

    def anchored(self, pointer: ir.Value) -> ir.Value:
        """Like `opaque`, and no address that is computed from it moves out of a loop."""
        return self.builder.asm(ir.FunctionType(POINTER, [POINTER]), "", "=r,0", [pointer], True)

    def barrier(self) -> None:
        """LLVM moves no load across this point. It emits no instruction."""
        # A fence would mark a wasm object as unfit for linking with shared memory.
        if not self._is_wasm:
            self.builder.fence("acq_rel", "singlethread")

    def keep_alive(self, value: ir.Value) -> None:
        """The value keeps its register up to this point. It emits no instruction."""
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
        testing = self.builder.block
        with self.builder.if_then(is_zero):
            self.builder.ret_void()
        mark_unlikely(testing.terminator)

    @contextmanager
    def when(self, name: str, condition: ir.Value, carried: list[ir.Value]) -> Iterator[None]:
        """An `if`, whose body may replace the values in `carried`."""
        before, unchanged = self.builder.block, list(carried)
        body = self.builder.append_basic_block(name)
        done = self.builder.append_basic_block(f"{name}.done")
        self.builder.cbranch(condition, body, done)
        self.builder.position_at_end(body)
        yield
        last = self.builder.block
        self.builder.branch(done)
        self.builder.position_at_end(done)
        for position, (old, new) in enumerate(zip(unchanged, carried, strict=True)):
            carried[position] = self.builder.phi(old.type)
            carried[position].add_incoming(old, before)
            carried[position].add_incoming(new, last)

    @contextmanager
    def repeat(self, name: str, count: int, carried: list[ir.Value]) -> Iterator[ir.Value]:
        """Gives the iterations that are left, this one included. A count of 1 emits no loop."""
        remaining = [self.index(count)]
        if count == 1:
            yield remaining[0]
            return
        with self.until_zero(name, remaining, carried):
            yield remaining[0]
            remaining[0] = self.builder.sub(remaining[0], self.index(1))

    @contextmanager
    def until_zero(
        self, name: str, remaining: list[ir.Value], carried: list[ir.Value]
    ) -> Iterator[None]:
        """A do-while loop. `remaining` holds one more carried value, which the body counts down."""
        header, phis = self._begin_loop(name, remaining, carried)
        yield
        self._add_back_edge(phis, [*remaining, *carried])
        done = self.builder.append_basic_block(f"{name}.done")
        goes_on = self.builder.icmp_unsigned("!=", remaining[0], self.index(0))
        self.builder.cbranch(goes_on, header, done)
        self.builder.position_at_end(done)

    @contextmanager
    def while_fits(
        self, name: str, size: int, remaining: list[ir.Value], carried: list[ir.Value]
    ) -> Iterator[None]:
        """A while loop that takes `size` off `remaining[0]` for as long as there is that much."""
        header, phis = self._begin_loop(name, remaining, carried)
        body = self.builder.append_basic_block(f"{name}.body")
        done = self.builder.append_basic_block(f"{name}.done")
        fits = self.builder.icmp_unsigned(">=", remaining[0], self.index(size))
        self.builder.cbranch(fits, body, done)
        self.builder.position_at_end(body)
        yield
        self._add_back_edge(phis, [self.builder.sub(remaining[0], self.index(size)), *carried])
        self.builder.branch(header)
        self.builder.position_at_end(done)
        remaining[0], carried[:] = phis[0], phis[1:]

    @contextmanager
    def count_up(
        self,
        name: str,
        start: ir.Value,
        end: ir.Value,
        step: int,
        carried: list[ir.Value] | None = None,
    ) -> Iterator[ir.Value]:
        """A for loop, which gives its index. `step` must divide the distance, which may be 0."""
        builder, index, carried = self.builder, [start], [] if carried is None else carried
        with self.when(f"{name}.any", builder.icmp_unsigned("!=", start, end), carried):
            header, phis = self._begin_loop(name, index, carried)
            yield index[0]
            following = builder.add(index[0], self.index(step))
            self._add_back_edge(phis, [following, *carried])
            done = builder.append_basic_block(f"{name}.done")
            builder.cbranch(builder.icmp_unsigned("!=", following, end), header, done)
            builder.position_at_end(done)

    def _begin_loop(
        self, name: str, remaining: list[ir.Value], carried: list[ir.Value]
    ) -> tuple[ir.Block, list[ir.PhiInstr]]:
        before, header = self.builder.block, self.builder.append_basic_block(name)
        self.builder.branch(header)
        self.builder.position_at_end(header)
        phis = []
        for value in (*remaining, *carried):
            phis.append(self.builder.phi(value.type))
            phis[-1].add_incoming(value, before)
        remaining[0], carried[:] = phis[0], phis[1:]
        return header, phis

    def _add_back_edge(self, phis: list[ir.PhiInstr], values: list[ir.Value]) -> None:
        for phi, value in zip(phis, values, strict=True):
            phi.add_incoming(value, self.builder.block)
