"""Turns QuantizeLinear and DequantizeLinear, and the float nodes between them, into integer steps.

Every node gets its float steps as usual. A QuantizeLinear then looks back for a way to its levels
that needs none of those, and the float steps that nothing reads are dropped with all dead steps.
"""
