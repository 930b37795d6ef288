"""Registrations and atlases on disk: one safetensors file, whose header holds the plain values."""

import hashlib
import json
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from ..errors import InputError
from ..files.faults import PathLike, decoding, reading, writing
from ..shape import Shape

FORMAT = 1
T = TypeVar("T")
Tensors = dict[str, Tensor]


def save(path: PathLike, what: str, shape: Shape, tensors: Tensors, values: dict[str, Any]) -> None:
    import safetensors.torch

    parts = {"points": shape.points, "cells": shape.cells, "weights": shape.weights}
    tensors = tensors | {name: part for name, part in parts.items() if part is not None}
    for prefix, fields in (("point:", shape.point_fields), ("cell:", shape.cell_fields)):
        tensors |= {prefix + name: field for name, field in fields.items()}
    tensors = {name: part.detach().cpu().contiguous().clone() for name, part in tensors.items()}
    text = json.dumps(values)
    header = {
        "shapezoo": what,
        "format_version": str(FORMAT),
        "values": text,
        "sha256": digest(tensors, text),
    }
    with writing(path) as temporary:
        temporary.write_bytes(safetensors.torch.save(tensors, header))


def load(path: PathLike, what: str, build: Callable[[Shape, Tensors, dict[str, Any]], T]) -> T:
    from safetensors import safe_open

    with reading(path) as file, decoding(f"a shapezoo {what}"), safe_open(file, "pt") as stored:
        header = stored.metadata() or {}
        if (found := header.get("shapezoo")) != what:
            raise InputError(f"it is not a shapezoo {what}" + f": it is a stored {found}" * bool(found))
        if (version := header["format_version"]) != str(FORMAT):
            raise InputError(f"it has format version {version}, and this shapezoo reads {FORMAT}: upgrade it")
        tensors = {name: stored.get_tensor(name).clone() for name in stored.keys()}  # noqa: SIM118 (no dict)
        if header["sha256"] != digest(tensors, header["values"]):
            raise InputError("damaged or changed: its content does not have its hash")
        fields = (
            {name.removeprefix(prefix): field for name, field in tensors.items() if name.startswith(prefix)}
            for prefix in ("point:", "cell:")
        )
        shape = Shape(tensors["points"], tensors.get("cells"), tensors.get("weights"), *fields)
        return build(shape, tensors, json.loads(header["values"]))


def stored_as(path: PathLike) -> str | None:
    """What a file says that it holds."""
    from safetensors import safe_open

    with reading(path) as file, decoding("a shapezoo result"), safe_open(file, "pt") as stored:
        return (stored.metadata() or {}).get("shapezoo")


def digest(tensors: Tensors, text: str = "") -> str:
    total = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        total.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        total.update(tensor.detach().cpu().reshape(-1).contiguous().view(torch.uint8).numpy().data)
    return total.hexdigest()


def fingerprint(shape: Shape, patches: str | None = None) -> str:
    """Of all that registration sees of a shape, for the key of a cache."""
    labels = (
        shape.signal(patches) if patches in (*shape.cell_fields, *shape.point_fields) and patches else None
    )
    parts = {"points": shape.points, "cells": shape.cells, "weights": shape.weights, "labels": labels}
    return digest({name: part for name, part in parts.items() if part is not None})
