"""Streams: programs whose calls take any number of frames.

A stream's graph is an ordinary one, of a whole signal. `discovery.py` finds its time axes, and
`timing.py` shows that it is causal. `lowering.py` then writes the work for one frame, which goes
through the usual passes, and `staging.py` widens each call to many frames side by side.
"""
