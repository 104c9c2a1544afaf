"""What a CPU is, as far as orch cares: the catalog, triples, and the facts that plans read."""
