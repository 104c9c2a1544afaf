"""Reads and analyses object files: sizes, registers, stack use and symbols."""

import lief

lief.logging.disable()  # It would print warnings about valid files.
lief.disable_leak_warning()  # It would report objects that are alive at exit as leaks.
