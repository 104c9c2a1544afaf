"""What is in an object: sizes, registers, stack and symbols."""

import lief

lief.logging.disable()  # It would print remarks on sound files.
lief.disable_leak_warning()  # What still lives at exit is not collected, and is no leak.
