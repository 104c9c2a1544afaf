"""Runs the bytes that ship, and compares what they compute with numpy."""
