"""Neural Amp Modeler files: reading them, importing them as graphs, and evaluating them for the
verifier."""
