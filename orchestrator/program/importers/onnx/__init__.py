"""ONNX models as graphs. Each module here imports the `onnx` package, which is an extra."""
