"""A program's `inputs`."""

from collections.abc import Mapping

from pydantic import Field

from orchestrator.dtypes import DType
from orchestrator.fields import Mistake, Settings, expected
from orchestrator.program.graph import Tensor
from orchestrator.program.inference import check_size
from orchestrator.program.ops.base import Sizes, TensorType
from orchestrator.source.entry import Entry

EXAMPLE_INPUT = "{dtype: f32, shape: [1, 12]}"


class InputKeys(Settings):
    dtype: TensorType = Field(DType.F32, description="f32, f64, i8, u8, i32, i64 or bool.")
    shape: Sizes = Field(description="The dimensions, such as [1, 12]; [] is one number.")


INPUT_KEYS = (*InputKeys.model_fields, "domain")


def tensor_keys(entry: Entry, example: str) -> dict[str, Entry]:
    """An input's keys but `domain`, which is read with the samples once the graph is valid."""
    return {key: each for key, each in entry.known(INPUT_KEYS, example).items() if key != "domain"}


def read_inputs(written: Mapping[str, Entry]) -> dict[str, Tensor]:
    tensors = {}
    for name, entry in written.items():
        if not entry.is_mapping:
            entry.complain(
                expected("a mapping", entry.node.value, f"write it like {EXAMPLE_INPUT}")
            )
            continue
        if (found := entry.validate(InputKeys, tensor_keys(entry, EXAMPLE_INPUT))) is None:
            continue
        try:
            tensors[name] = check_size(Tensor(found.dtype, found.shape))
        except Mistake as mistake:
            entry.child("shape").complain(mistake)
    return tensors
