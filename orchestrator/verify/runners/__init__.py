"""The ways to execute the driver, behind one Protocol."""
