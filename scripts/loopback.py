"""Ranks that all run on one machine talk over its loopback interface."""

import os
import sys

_INTERFACES = {"linux": "lo", "darwin": "lo0"}


def keep_ranks_on_loopback() -> None:
    """Left alone, gloo listens on the host name's address: open to the network, if it resolves at all."""
    if sys.platform in _INTERFACES:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", _INTERFACES[sys.platform])
