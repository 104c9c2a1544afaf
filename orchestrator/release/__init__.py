"""From recipes to CI jobs, and from builds to archives."""
