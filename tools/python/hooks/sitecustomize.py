"""Python imports this at its start, from the folder that `cuda-sim run` adds to `PYTHONPATH`. Any release must be able to read it."""

import os
import sys

if sys.hexversion >= 0x3090000:
    import _cuda_sim

    _cuda_sim.watch_imports()

# The environment may have a module of this name too, which this one would hide.
_here = os.path.dirname(__file__)
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _here]
_own = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError as error:
    if getattr(error, "name", __name__) != __name__:
        raise
finally:
    sys.modules.setdefault(__name__, _own)
