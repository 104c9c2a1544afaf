"""Makes the process that imports it exit without tearing Python down.

Only the fork server imports it. The server has nothing to save, and unloading its heavy modules
would keep the command's output open well after orch has ended.
"""

import atexit
import os

atexit.register(os._exit, 0)
