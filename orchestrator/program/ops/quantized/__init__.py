"""The ops in which quantised models are written."""
