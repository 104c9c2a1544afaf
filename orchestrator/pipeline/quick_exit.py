"""For the fork server alone to import.

It has nothing to save, and tearing down its heavy modules would keep it alive, holding the
command's output open, well after orch has ended.
"""

import atexit
import os

atexit.register(os._exit, 0)
