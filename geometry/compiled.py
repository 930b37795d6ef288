"""numba's decorator as the loops here use it. Importing this module makes a compilation announce itself."""

import sys

import numba
from numba.core import event

from .ranks import rank

compiled = numba.njit(cache=True, nogil=True, error_model="numpy")


class _Notice(event.Listener):
    """One line in a process, when the first of our loops is not found in numba's cache."""

    given = False

    def on_start(self, event: event.Event) -> None:
        if not _Notice.given and event.data["module"].startswith(__package__):
            _Notice.given = True
            if not rank():
                print("Compiling for this processor. It takes up to half a minute, once.", file=sys.stderr)

    def on_end(self, event: event.Event) -> None:
        pass


event.register("numba:run_pass", _Notice())
