"""The `shapezoo` command. Each subcommand imports what it needs only when it runs."""

import argparse
import atexit
import gc
import io
import os
import sys
from importlib import import_module

# The module of each subcommand, and its line of help.
COMMANDS = {
    "demo": ("demo", "train on handwritten digits, predict, and write a report"),
    "split": ("split", "turn one sheet of many outlines into a folder with a file for each"),
    "fit": ("fit", "train a model on shapes, measurements or simulations"),
    "validate": ("fit", "score a run's model on its validation part"),
    "test": ("fit", "score a run's model on its test part, or on other data"),
    "predict": ("predict", "apply a run's model or a pretrained one to files"),
    "regress": ("regress", "fit a curve to directions, rotations, tensors or landmarks"),
    "register": ("register", "deform one shape onto another"),
    "atlas": ("atlas", "make the mean shape of a cohort, and match it to each shape"),
    "distance": ("distance", "compute the distances between shapes, and clusters"),
    "stats": ("stats", "test an atlas's shapes against covariates"),
    "spectrum": ("spectrum", "compute a point cloud's Laplacian eigenvalues and modes"),
    "geodesic": ("geodesic", "compute distances and paths along a point cloud"),
    "list": ("catalogue", "show the recipes and the pretrained models"),
}


def _discard(descriptor: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def _leave_garbage() -> None:
    """The system frees memory at once, and the last collections take two seconds after a fit."""
    gc.freeze()
    if "triton" in sys.modules:  # Lightning imports it. Unloading, it would list all that is left as leaks
        print(end="", flush=True)  # while a fault in that can still be told
        _discard(2)


def _run(command: str, argv: list[str]) -> None:
    try:
        import_module(f".{COMMANDS[command][0]}", __package__).run(command, argv)
    except SystemError as error:  # what Python makes of a signal that compiled code has overlooked
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt | SystemExit):
            raise cause from None
        raise


def main(argv: list[str] | None = None) -> int:
    if argv is None:  # the process is ours. Going through all of torch's objects takes 0.1 s each time
        gc.set_threshold(2000, 10, 100)
        atexit.register(_leave_garbage)
        argv = sys.argv[1:]
    parser = argparse.ArgumentParser(
        "shapezoo",
        description="Learning on curves, graphs, surfaces and point clouds.",
        epilog="`shapezoo COMMAND --help` lists a command's options.",
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary, add_help=False)
    command = parser.parse_args(argv[:1]).command
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may be outside the encoding
    if not os.access(os.path.expanduser("~"), os.W_OK):  # noqa: PTH111 (Path.home may raise)
        import_module("..geometry._homeless", __package__)  # before matplotlib looks for its cache
    try:
        _run(command, argv[1:])
    except KeyboardInterrupt:
        return 130
    except MemoryError:
        print(f"shapezoo {command}: there is not enough memory", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as in `shapezoo predict … | head`
        _discard(sys.stdout.fileno())
        return 141
    except (ValueError, OSError) as error:
        from ..geometry import InputError

        if not isinstance(error, InputError | OSError):
            raise
        print(f"shapezoo {command}: {error}", file=sys.stderr)
        return 1
    return 0
