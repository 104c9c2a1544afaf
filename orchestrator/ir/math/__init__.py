"""Transcendental functions as expressions, so that generated code needs no libm."""
