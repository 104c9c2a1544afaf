"""Writes the models beside this file. Needs torch, onnx and onnxscript; no test runs it.

Each model comes from both of PyTorch's exporters, with a symbolic batch. NAME.npz holds an input
for a batch of 2, and what PyTorch itself makes of it.
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

HERE = Path(__file__).parent


def policy():
    layers = [nn.Linear(12, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 4)]
    return nn.Sequential(*layers, nn.Tanh()), torch.randn(2, 12)


def encoder():
    layer = nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True)
    # A fresh layer has biases of 0 and scales of 1, which would hide a mix-up among them.
    for parameter in layer.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return nn.Sequential(layer), torch.randn(2, 6, 16)


def export(name, model, x):
    old, new = HERE / f"{name}_torchscript.onnx", HERE / f"{name}_dynamo.onnx"
    names = {"input_names": ["x"], "output_names": ["y"]}
    axes = {"x": {0: "batch"}, "y": {0: "batch"}}
    torch.onnx.export(model, (x,), old, dynamo=False, opset_version=17, dynamic_axes=axes, **names)
    torch.onnx.export(model, (x,), new, dynamic_shapes=[{0: torch.export.Dim("batch")}], **names)
    remove_stack_traces(new)
    np.savez(HERE / f"{name}.npz", x=x.numpy(), y=model(x).detach().numpy())


def remove_stack_traces(path):
    """They name files on the exporting machine."""
    model = onnx.load(path, load_external_data=False)
    for node in model.graph.node:
        del node.metadata_props[:]
    onnx.save(model, path)


if __name__ == "__main__":
    torch.manual_seed(0)
    for make in (policy, encoder):
        model, x = make()
        export(make.__name__, model.eval(), x)
