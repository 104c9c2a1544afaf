"""What is computed, with no word on how: matmuls, loop nests and scalar expressions."""
