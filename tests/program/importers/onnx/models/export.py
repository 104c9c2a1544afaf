"""Writes the models beside this file. No test runs it.

It needs torch, onnx, onnxscript, scikit-learn and skl2onnx. Each PyTorch model comes from both of
its exporters, with a symbolic batch. NAME.npz holds an input for a small batch, and what the
framework itself makes of it.
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from skl2onnx import to_onnx
from sklearn import linear_model, neural_network, pipeline, preprocessing, svm
from sklearn.impute import SimpleImputer
from torch import nn
from torch.nn import functional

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


class Image(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(
            *(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.Hardswish()),
            *(nn.Conv2d(8, 8, 3, padding="same", dilation=2, groups=8), nn.PReLU(8)),
            *(nn.GroupNorm(2, 8), nn.MaxPool2d(2, ceil_mode=True), nn.Mish()),
        )
        self.up = nn.Sequential(
            *(nn.ConvTranspose2d(8, 4, 3, 2, 1, 1), nn.InstanceNorm2d(4, affine=True)),
            *(nn.ReflectionPad2d(1), nn.AvgPool2d(3, 2, 1, count_include_pad=False), nn.SELU()),
        )

    def forward(self, x):
        y = self.up(self.down(x))
        nearest = functional.interpolate(y, scale_factor=2.0)
        smooth = functional.interpolate(y, size=nearest.shape[2:], mode="bilinear")
        return functional.pixel_shuffle(nearest + smooth, 2)


class Text(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(11, 6), nn.Linear(5, 11)
        self.lstm = nn.LSTM(6, 4, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(8, 5, batch_first=True)

    def forward(self, ids):
        states = self.gru(self.lstm(self.embedding(ids))[0])[0]
        scores = self.head(states.masked_fill((ids == 0)[..., None], 0.25))
        return scores + functional.one_hot(scores.argmax(-1), 11)


def image():
    model = Image()
    for tensor in (*model.parameters(), model.down[1].running_mean):
        tensor.data += 0.1 * torch.randn_like(tensor)
    return model, torch.randn(2, 3, 13, 10)


def text():
    return Text(), torch.randint(0, 11, (2, 7))


def classifiers():
    """Each with the labels of its classes."""
    scaled = SimpleImputer(), preprocessing.StandardScaler(), preprocessing.Normalizer()
    network = neural_network.MLPClassifier((6,), max_iter=50, random_state=0)
    yield "logistic", pipeline.make_pipeline(*scaled, linear_model.LogisticRegression()), [3, 5, 9]
    yield "binary", linear_model.LogisticRegression(), ["no", "yes"]
    yield "svc", svm.LinearSVC(), [0, 1, 2]
    yield "mlp", pipeline.make_pipeline(preprocessing.MinMaxScaler(), network), ["a", "b", "c"]


def export_classifier(name, model, labels):
    x = np.random.default_rng(0).normal(size=(60, 4)).astype(np.float32)
    model.fit(x, np.array(labels)[x[:, : len(labels)].argmax(1)])
    onnx.save(to_onnx(model, x), HERE / f"{name}_sklearn.onnx")
    x = x[:8]
    scores = getattr(model, "predict_proba", None) or model.decision_function
    label = model.predict(x)
    label = np.searchsorted(labels, label) if label.dtype.kind == "U" else label
    np.savez(HERE / f"{name}.npz", x=x, label=label, scores=scores(x))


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
    for make in (policy, encoder, image, text):
        model, x = make()
        export(make.__name__, model.eval(), x)
    for each in classifiers():
        export_classifier(*each)
