"""What orch shows: tables, listings, progress and messages."""
