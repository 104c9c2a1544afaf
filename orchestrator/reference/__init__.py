"""What numpy says that a kernel computes, and how far from that right code may land."""
