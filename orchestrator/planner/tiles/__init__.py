"""Register tiles: the pieces of C that are computed at once, with their sums held in registers.

The kinds of tile differ in what the lanes of a vector hold. Each is one subclass of `base.Tile`.
"""
