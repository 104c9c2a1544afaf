"""The bytes of a build's weights file, which folders from earlier versions have too."""

import struct

import numpy as np
import pytest

from orchestrator.dtypes import DType
from orchestrator.program import stored
from orchestrator.program.graph import Tensor
from tests.support import describe_programs


@pytest.mark.parametrize(("dtype", "layout"), [("f32", "<6f"), ("f64", "<6d")])
def test_weights_are_raw_and_are_read_without_a_copy(tmp_path, dtype, layout):
    recipe = {
        "inputs": {"x": {"dtype": dtype, "shape": [2]}},
        "constants": {"w": np.asfortranarray([[1.0, 2], [3, 4]]), "b": np.array([5.0, 6])},
        "steps": {
            "p": {"op": "matmul", "args": ["x", "w"]},
            "y": {"op": "add", "args": ["p", "b"]},
        },
        "outputs": ["y"],
    }
    (program,) = describe_programs(tmp_path, "x86_64-sse2", {"net": recipe}).programs
    names = stored.write_reference(program, tmp_path)
    contents = {name: (tmp_path / name).read_bytes() for name in names}
    weights = contents["reference/net.weights.bin"]
    assert weights == struct.pack(layout, 1, 2, 3, 4, 5, 6)
    for name, array in stored.load_reference("net", contents).constants.items():
        np.testing.assert_array_equal(array, program.graph.constants[name], strict=True)
        assert np.shares_memory(array, np.frombuffer(weights, np.uint8))


def test_each_array_has_the_type_of_its_own_tensor():
    tensors = {
        "n": Tensor(DType.I32, (3,)),
        "d": Tensor(DType.F64, ()),
        "f": Tensor(DType.F32, (1,)),
    }
    arrays = {"n": np.int32([-1, 2**31 - 1, 7]), "d": np.array(0.1), "f": np.float32([1.5])}
    content = b"".join(stored._pack(arrays))
    assert content == struct.pack("<3idf", -1, 2**31 - 1, 7, 0.1, 1.5)
    for name, array in stored._unpack(content, tensors).items():
        np.testing.assert_array_equal(array, arrays[name], strict=True)
