"""What is in an object: sizes, registers, stack and symbols."""
