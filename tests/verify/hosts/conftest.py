import os
import subprocess

import pytest


@pytest.fixture(scope="session")
def wine(needs, tmp_path_factory):
    """The environment for a Windows of the tests' own, which is running."""
    needs("wine", "wineserver")
    environment = {
        "WINEPREFIX": str(tmp_path_factory.mktemp("wine")),
        "WINEDEBUG": "-all",
        # Python's own C runtime; and no offer to install .NET or a browser, or to debug a crash.
        "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml,winedbg.exe,winemenubuilder.exe=",
    }

    def run(*command):
        # Not into a pipe, which Wine's services would keep open.
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.run(command, env=os.environ | environment, check=True, timeout=300, **quiet)

    run("wineserver", "--persistent=600")
    try:
        run("wine", "winecfg", "-v", "win10")
        yield environment
    finally:
        subprocess.run(["wineserver", "--kill"], env=os.environ | environment)
