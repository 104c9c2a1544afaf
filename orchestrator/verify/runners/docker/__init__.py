"""Runs the driver under QEMU in a container.

Start at runner.py. engine.py manages the container, and image.py provides its image.
"""
