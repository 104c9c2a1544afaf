"""Ops on [batch, channels, places...] that combine neighbouring places."""
