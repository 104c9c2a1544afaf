"""From YAML to validated values that know their source lines, and the choice of builds."""
