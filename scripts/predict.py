"""`shapezoo predict`."""

import argparse
import os
from pathlib import Path

from .ranks import ranks


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        f"shapezoo {command}",
        description="Apply a trained model to files. Under torchrun or srun the ranks share them.",
    )
    parser.add_argument("model", help="a run folder, or a name from `shapezoo list`")
    parser.add_argument("files", nargs="+", type=Path, help="shapes, meshes or tables, or folders of them")
    parser.add_argument("--out", type=Path, help="a .csv file or a folder (default: print the table)")
    parser.add_argument("--embeddings", action="store_true", help="add the embedding's columns to the table")
    parser.add_argument(
        "--colour",
        "--color",
        type=Path,
        metavar="FOLDER",
        help="write each shape with its cells' contributions",
    )
    parser.add_argument(
        "--format",
        choices=["ply", "vtp", "vtk", "vtu", "obj", "off", "stl"],
        help="of the shapes that are written (default: ply, or a mesh's own)",
    )
    parser.add_argument(
        "--parameters",
        type=Path,
        metavar="TABLE",
        help="each case's, for a neural operator (default: the table beside the files)",
    )
    parser.add_argument("--device", default="cpu", help="such as cuda")
    _predict(parser.parse_intermixed_args(argv))


def _predict(options: argparse.Namespace) -> None:
    import torch

    from ..geometry import InputError
    from ..models import load_pretrained
    from .families import family

    with ranks():
        model, device = load_pretrained(options.model), options.device
        try:
            if device == "cuda" and "LOCAL_RANK" in os.environ:
                torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % max(torch.cuda.device_count(), 1))
            model.to(device)
        except (RuntimeError, AssertionError, AttributeError) as error:
            raise InputError(f"cannot use the device {device!r}: {error}") from None
        family(model).predict(model, options)
