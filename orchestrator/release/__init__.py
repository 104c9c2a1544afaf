"""Spreads builds over CI jobs, and packages builds as archives."""
