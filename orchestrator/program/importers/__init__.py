"""Model files as graphs, with one folder for each format."""
