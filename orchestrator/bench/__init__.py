"""`orch bench`: measure.py times code on this CPU, and count.py counts it in an emulator."""
