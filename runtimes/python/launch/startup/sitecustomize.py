"""Runs at the start of every Python under `vmscope record`, so it must parse in any version."""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
try:
    if sys.version_info >= (3, 10):  # noqa: UP036
        __import__("_vmscope_watch")
finally:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]

# Gives way to the program's own. If it has none, `site` ignores the error, as it always does.
_this = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
