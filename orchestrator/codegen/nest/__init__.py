"""The emitters for the kinds of loop nest, among which `codegen/loop_nest.py` chooses."""
