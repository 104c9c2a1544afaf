"""Runs the driver under an emulator in a container.

Start at runner.py. emulators.py picks the emulator, engine.py manages the container, and image.py
provides its image.
"""
