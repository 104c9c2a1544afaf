"""What numpy says that a graph computes, and how far from that right code may land."""
