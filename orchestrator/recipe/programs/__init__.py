"""Reads a recipe's `programs`."""
