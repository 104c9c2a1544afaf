"""The calls that test each kind of function, and the judging of their answers."""
