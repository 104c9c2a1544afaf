"""What a CPU is, as far as orch cares: the catalog and the vector facts."""
