"""The ops as the verifier evaluates them. The compiler may use nothing from here."""
