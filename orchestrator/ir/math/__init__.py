"""Mathematical functions as expressions: no branches, no lookup tables and no libm.

Both arms of a `select` are computed. So the arm that is not taken must not divide by zero or make
a NaN either, or it would raise a floating-point exception that the user's code never asked for.
"""
