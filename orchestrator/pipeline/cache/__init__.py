"""What earlier runs made and found. Losing any part of it costs only time."""
