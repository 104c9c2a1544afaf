"""Emits a stream's functions, and its loop over passes. ir/frames.py has a picture of a ring."""
