"""`orch tune`: times the planner's best candidates natively, and keeps the clear winners.

`jobs.py` lists the functions, and `run.py` gives each its share of the time, in a worker that runs
`search.py`. Builds never import this package: they read the file through `recipe/tuning.py`.
"""
