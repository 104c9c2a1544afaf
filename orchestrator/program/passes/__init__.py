"""The passes from a program's graph to its schedule. `schedule_program` lists them in order."""
