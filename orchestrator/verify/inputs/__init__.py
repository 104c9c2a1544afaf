"""Chooses input values with which a fault in a kernel or a program would change a result.

For kernels, counts.py picks the run-time sizes, and matmul.py and reduce.py adjust the values.

For programs, start at `choose_inputs` in program.py. It takes random draws (draws.py) from several
ranges (ranges.py), and moves some to activate dead units (dead_units.py). It stops when coverage.py
says that every output and every weight tensor has been checked; sensitivity.py and saturation.py
decide that for the weights. gates.py and gradients.py analyse the graph for these.
A draw takes the values that the steps suggest from implied_ranges.py, and matrices that can be
factored from matrices.py.
quantized.py moves the draws of a quantised network to where it responds, and to where the channels
that clipped_channels.py names are not clipped.

bit_exact.py makes the inputs for `bit_exact` digests, for both kernels and programs.
"""
