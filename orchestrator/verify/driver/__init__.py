"""The C program that calls the code under test, and the host's side of its protocol."""
