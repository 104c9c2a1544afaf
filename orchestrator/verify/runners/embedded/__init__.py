"""Runs the driver in unicorn or wasmtime, which pip installs."""
