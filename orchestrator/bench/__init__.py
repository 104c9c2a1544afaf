"""Native timing."""
