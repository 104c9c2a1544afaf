"""YAML files as values that know their lines, and the mistakes found in them."""
