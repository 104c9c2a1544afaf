"""Runs the driver under QEMU in a container."""
