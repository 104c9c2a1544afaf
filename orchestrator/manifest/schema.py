"""What a manifest holds.

A manifest may come from anywhere, so whatever in it becomes a path or C code is validated here.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from orchestrator.dtypes import DType, spell_type
from orchestrator.kernels.base import MAX_DIMENSION
from orchestrator.kernels.spec import OPS, load_spec
from orchestrator.names import entry_suffixes
from orchestrator.target.model import ObjectFormat

REFERENCE_FOLDER = "reference"
CONTRACT = 1
"""Goes up whenever generated code promises something more. A stored build is verified against the
promises of its own number."""

_IDENTIFIER = "[A-Za-z_][A-Za-z0-9_]*"
_PATH_PART = "[A-Za-z0-9_][A-Za-z0-9_.+-]*"

_Symbol = Annotated[str, Field(pattern=f"^{_IDENTIFIER}$")]
_Name = Annotated[str, Field(pattern=f"^{_PATH_PART}$")]
_File = Annotated[str, Field(pattern=f"^({REFERENCE_FOLDER}/)?{_PATH_PART}$")]
_Feature = Annotated[str, Field(pattern=f"^[+-]{_PATH_PART}$")]
_BuildId = Annotated[str, Field(pattern=f"^{_IDENTIFIER}/{_PATH_PART}/{_PATH_PART}$")]
_Count = Annotated[int, Field(ge=0, lt=1 << 63)]


def _check_spec(stored: dict[str, Any]) -> dict[str, Any]:
    if str(stored.get("op")) not in OPS:
        raise ValueError(f"expected an op, one of {', '.join(OPS)}")
    for mistake in load_spec(stored).mistakes():
        raise mistake
    return stored


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_RUN = "not_run"


class Verification(Record):
    status: Status
    runner: str | None = None
    reason: str | None = None
    note: str | None = None
    """How the code was run, where that was not as on the target's own system."""
    output_digest: str | None = None
    """With `bit_exact`, the SHA-256 of the outputs for inputs that all targets are given."""

    @property
    def explanation(self) -> str:
        return self.reason or "its manifest gives no reason"


UNVERIFIED = Verification(status=Status.NOT_RUN, reason="not verified yet; run `orch verify`")


class TargetRecord(Record):
    name: _Name
    triple: _Name
    cpu: _Name
    features: list[_Feature]
    abi: _Name | None = None
    sve_vector_bits: Annotated[int, Field(ge=128, le=2048, multiple_of=128)] | None = None
    vector_register_bytes: _Count
    vector_register_count: _Count | None
    """None where code names no registers. Each function's registers and spills are None there."""
    lanes: dict[str, _Count]
    core: str | None = None
    """What the plans were made for. This and the sizes are None in a manifest of orch 0.1.0."""
    l1_cache_bytes: _Count | None = None
    l2_cache_bytes: _Count | None = None

    @property
    def object_format(self) -> ObjectFormat:
        return ObjectFormat.of(self.triple)


class KernelRecord(Record):
    name: _Name
    symbol: _Symbol
    spec: Annotated[dict[str, Any], AfterValidator(_check_spec)]
    options: dict[str, Any]
    """The option set's, with the kernel's own laid over them."""
    cache_key: str
    strategy: str
    tile: str
    tuned: bool = False
    """Whether the plan comes from the recipe's tuning file."""
    count_span: Annotated[int, Field(ge=1, le=MAX_DIMENSION)] | None = None
    """How much of a run-time count one iteration of the main loop takes."""
    passes: Annotated[int, Field(ge=1, le=MAX_DIMENSION)] = 1
    """The blocks of K: in how many parts each sum is added to the result."""
    code_size_bytes: _Count
    required_alignment: _Count
    preferred_alignment: _Count
    vector_registers_used: _Count | None
    spills: _Count | None
    inner_loop_spills: _Count | None
    stack_bytes: _Count
    undecoded_bytes: _Count
    verification: Verification


class LookupRecord(Record):
    """A sweep's function that finds a kernel by its shape."""

    symbol: _Symbol
    kernels: Annotated[list[_Name], Field(min_length=1)]
    """The names of the kernels that it finds."""


class PortRecord(Record):
    """An argument or a result of a program."""

    name: str
    """As the user or the model wrote it: any text."""
    dtype: DType
    shape: list[_Count]
    size_bytes: _Count
    required_alignment: _Count
    preferred_alignment: _Count
    time_axis: _Count | None = None
    """In a stream. The shape and the size are then those of one frame."""
    scale: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    zero_point: Annotated[int, Field(ge=-(1 << 31), lt=1 << 31)] | None = None
    """If it is quantised, an element q stands for (q - zero_point) * scale."""

    @model_validator(mode="after")
    def _has_both_or_neither(self) -> Self:
        if (self.scale is None) != (self.zero_point is None):
            raise ValueError("expected a scale and a zero point, or neither")
        return self

    @property
    def written_type(self) -> str:
        return spell_type(self.dtype, self.shape, self.time_axis)


class PartRecord(Record):
    """A tensor within a program's state, or within its flat weights."""

    name: str
    dtype: DType
    shape: list[_Count]
    offset_bytes: _Count


class CounterRecord(Record):
    name: str
    flops: _Count
    counted_in: _Count | None
    """The counter that has this step's ticks; None if the step needs no code."""


class CallerMemory(NamedTuple):
    name: str
    size: int
    alignment: int


class ProgramRecord(Record):
    name: _Name
    symbol: _Symbol
    cpp_class: str
    options: dict[str, Any]
    arguments: list[PortRecord]
    results: list[PortRecord]
    scratch_bytes: _Count
    scratch_alignment: _Count
    state_bytes: _Count = 0
    state_alignment: _Count = 1
    state: list[PartRecord] | None = None
    """None unless the function takes `state`. A stream's is its own affair, and is not listed."""
    lead_frames: _Count = 0
    """The silence that a stream's model is given before the signal."""
    weights_bytes: _Count = 0
    """Once they are packed."""
    weights_alignment: _Count = 1
    weights: list[PartRecord] | None = None
    """What `pack` takes, in order. None unless the function takes `weights`."""
    counters: list[CounterRecord] | None = None
    """None unless the function takes `counters`."""
    steps_by_function: dict[str, list[str]] = {}
    """The names of the steps that each of its internal functions computes, by symbol."""
    tuned_functions: list[_Name] = []
    """Those whose plans come from the recipe's tuning file, such as `gemm0`."""
    constant_bytes: _Count
    code_size_bytes: _Count
    """Like the other figures, this covers its reset and pack, and the functions that they call."""
    vector_registers_used: _Count | None
    spills: _Count | None
    inner_loop_spills: _Count | None
    stack_bytes: _Count
    undecoded_bytes: _Count
    verification: Verification

    @property
    def is_stream(self) -> bool:
        return any(port.time_axis is not None for port in self.arguments)

    @property
    def memories(self) -> list[CallerMemory]:
        """The parameters of its reset. Its own function has them too, after its ports."""
        memories = [CallerMemory("scratch", self.scratch_bytes, self.scratch_alignment)]
        if self.state is not None:
            memories.insert(0, CallerMemory("state", self.state_bytes, self.state_alignment))
        if self.weights is not None:
            memories.insert(0, CallerMemory("weights", self.weights_bytes, self.weights_alignment))
        return memories

    @property
    def entries(self) -> list[str]:
        """The symbols of its function, and of any reset and pack."""
        suffixes = entry_suffixes(self.state is not None, self.weights is not None)
        return [self.symbol + each for each in suffixes]


class VariantRecord(TargetRecord):
    """The code for one CPU, of a target that chooses at run time. Symbols are the public ones."""

    code_size_bytes: _Count
    kernels: list[KernelRecord]
    programs: list[ProgramRecord]
    verification: Verification


class StalePlanRecord(Record):
    """An entry of the tuning file that did not fit, so that the planner's own choice was built."""

    function: str
    target: str
    """The build's target, or one of its variants."""
    reason: str


class Manifest(Record):
    schema_version: Literal[1] = Field(default=1, alias="schema")
    contract: _Count = 0
    id: _BuildId
    version: str
    options: dict[str, Any]
    target: TargetRecord
    code_size_bytes: _Count
    constant_bytes: _Count
    undefined_symbols: list[str]
    files: dict[_File, str]
    """The SHA-256 of each file, by its path from the manifest."""
    kernels: list[KernelRecord]
    lookups: list[LookupRecord] = []
    programs: list[ProgramRecord] = []
    count_macros: dict[_Name, list[_Symbol]] = {}
    """For each program, the header's `_COUNT` macros of its arguments and then of its results.
    `names.scale_macros` derives a quantised port's other macros from these."""
    variants: list[VariantRecord] = []
    """Best first. With them, `target` has the last one's CPU and the first one's vectors."""
    stale_plans: list[StalePlanRecord] = []
    tools: dict[str, str] = {}
    """The versions of what made the files."""
    recipe_builds: list[str] = []
    """The ids of all builds that the recipe listed. They show when a build is left over."""
    recipe_digests: dict[str, str] = {}
    """Digests of the parts of the recipe that shaped the files. They show when a build is stale."""
    error: str | None = None
    """Why the build itself failed. No run of its code can overturn that."""
    verification: Verification

    @property
    def recipe_name(self) -> str:
        return self.id.partition("/")[0]

    @property
    def target_name(self) -> str:
        """As in the id, so that of a variant is `target:variant`."""
        return self.id.split("/")[1]

    @property
    def option_set(self) -> str:
        return self.id.rpartition("/")[2]

    @property
    def object_file(self) -> str:
        return self._member("")

    @property
    def library_file(self) -> str:
        name = self.recipe_name
        return f"{name}.lib" if self.target.object_format is ObjectFormat.COFF else f"lib{name}.a"

    @property
    def metadata_file(self) -> str:
        return self._member("_metadata")

    @property
    def weights_file(self) -> str:
        return self._member("_weights")

    def _member(self, role: str) -> str:
        suffix = "obj" if self.target.object_format is ObjectFormat.COFF else "o"
        return f"{self.recipe_name}{role}.{suffix}"

    @property
    def functions(self) -> list[KernelRecord | ProgramRecord]:
        """Each of these has metrics and a verdict of its own."""
        return [*self.kernels, *self.programs]

    def by_variant(self) -> list[Self]:
        """Each variant as if it were a build; or this build, if it has none."""
        recipe, target, option_set = self.id.split("/")
        own = ("code_size_bytes", "kernels", "programs", "verification")
        return [
            self.model_copy(
                update={key: getattr(each, key) for key in own}
                | {"id": f"{recipe}/{target}:{each.name}/{option_set}"}
                | {"target": each, "variants": []}
            )
            for each in self.variants
        ] or [self]

    def with_variants(self, builds: Iterable[Self]) -> Self:
        """The inverse of `by_variant`: stores the verdicts of those builds in the variants."""
        own = ("kernels", "programs", "verification")
        variants = [
            variant.model_copy(update={key: getattr(build, key) for key in own})
            for variant, build in zip(self.variants, builds, strict=False)
        ]
        return self.model_copy(update={"variants": variants})

    def failed(self, error: str) -> Self:
        verdict = Verification(status=Status.FAILED, reason=error)
        return self._given_up(verdict).model_copy(update={"error": error, "verification": verdict})

    def _given_up(self, verdict: Verification) -> Self:
        """Gives whatever has not been verified the reason why it never will be."""
        unrun = verdict.model_copy(update={"status": Status.NOT_RUN})
        kept = {e.symbol: e.verification for e in self.functions if e.verification != UNVERIFIED}
        own = self.judged(unrun, kept)
        if self.verification != UNVERIFIED:
            own = own.model_copy(update={"verification": self.verification})
        return own.with_variants(e._given_up(verdict) for e in self.by_variant() if self.variants)

    def judged(self, overall: Verification, by_symbol: Mapping[str, Verification]) -> Self:
        """A kernel or a program with no verdict of its own gets the build's."""
        parts = {
            key: [
                each.model_copy(update={"verification": by_symbol.get(each.symbol, overall)})
                for each in getattr(self, key)
            ]
            for key in ("kernels", "programs")
        }
        return self.model_copy(update={**parts, "verification": overall})

    def refuted(self, verdict: Verification) -> Self:
        """Applies a verdict against the whole build, which leaves no kernel or program `passed`."""
        kept = (each for each in self.functions if each.verification.status is not Status.PASSED)
        own = self.judged(verdict, {each.symbol: each.verification for each in kept})
        return own.with_variants(each.refuted(verdict) for each in self.by_variant())

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        for name, count in Counter(each.name for each in self.functions).items():
            if count > 1:
                raise ValueError(f"{name} is listed {count} times")
        names = {kernel.name for kernel in self.kernels}
        for lookup in self.lookups:
            if missing := [name for name in lookup.kernels if name not in names]:
                raise ValueError(f"{lookup.symbol} finds {missing[0]}, which is no kernel")
        wanted = [each.symbol for each in self.functions]
        for variant in self.variants:
            if [k.symbol for k in variant.kernels] + [p.symbol for p in variant.programs] != wanted:
                raise ValueError(f"variant {variant.name} has other functions than its build")
        return self
