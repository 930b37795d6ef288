"""Models on disk: `model.json` describes one in plain values, and `model.safetensors` holds its tensors.

Loading builds from the closed registries, so a file can never import or run anything.
"""

import hashlib
import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..geometry import InputError
from ..geometry.files.faults import MAX_BYTES, PathLike, naming, reading, writing
from ..geometry.precision import in_float32
from .networks.base import load_tensors
from .registry import ARCHITECTURES, MODELS, TASKS, resolve
from .trained import Trained

FORMAT = 1  # of model.json, and of the same description inside a checkpoint


def describe(model: Trained) -> dict[str, Any]:
    network, task = model.network, model.task
    return {
        "format_version": FORMAT,
        "architecture": network.name,
        "arguments": dict(network.args),
        "preprocessing": asdict(network.intake),
        "task": {"name": task.name, **asdict(task)},
        "about": model.about,
    }


@in_float32()
def build(description: dict[str, Any], tensors: dict[str, Tensor]) -> Any:
    """The model that `describe` and `state_dict` came from. Any fault in them is an `InputError`."""
    with _blaming("it does not describe a shapezoo model"):
        version = description["format_version"]
        if version != FORMAT:
            raise InputError(
                f"it has format version {version!r}, and this shapezoo reads {FORMAT}: upgrade it"
            )
        name, settings = description["architecture"], dict(description["task"])
        if name not in ARCHITECTURES:
            raise InputError(f"no architecture is named {name!r}; there are {', '.join(ARCHITECTURES)}")
        kind = resolve(ARCHITECTURES[name][0])
        holder, task = resolve(MODELS[kind.family]), resolve(TASKS[settings.pop("name")])(**settings)
        intake = kind.intake_type(**description["preprocessing"])
        with torch.device("meta"), _Unfilled():  # nothing is allocated until the tensors are known to fit
            network = kind(intake, len(task.names), **description["arguments"])
            model = holder(network, task, dict(description["about"]))
    with _blaming("its tensors do not fit its description"):
        expected = model.state_dict()
        for name, tensor in tensors.items():
            if tensor.dtype != expected[name].dtype or not tensor.isfinite().all():
                raise InputError(f"its tensor {name} is not finite, or of the wrong type")
        load_tensors(model, tensors)
        model.probe()
    return model.eval()


class _Unfilled(TorchFunctionMode):
    """Skips the drawing, scaling and copying of first weights. On the meta device, torch imports its
    compiler for them, which takes longer than all the rest of a prediction."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        tensor = args[0] if args else kwargs.get("tensor")
        scales = name in ("mul", "div") and isinstance(args[1], int | float)
        if (scales or name in ("normal_", "clone")) and getattr(tensor, "is_meta", False):
            return tensor
        return (torch.empty if func is torch.randn else func)(*args, **kwargs)


@contextmanager
def _blaming(fault: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"damaged: {fault} ({type(error).__name__}: {' '.join(str(error).split())[:200]})"
        ) from None


def save_model(model: Trained, folder: PathLike) -> None:
    """Write the pair of files. At any moment the folder holds the whole of the old model or of the new one.

    The new description waits under a name that is made from the new weights, and counts once they are there.
    """
    weights = safetensors.torch.save(
        {name: t.detach().cpu().contiguous() for name, t in model.state_dict().items()}
    )
    description = describe(model)
    description["sha256"] = _digest(description, weights)
    text = json.dumps(description, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    waiting = _waiting(folder, weights)
    for target, content in ((waiting, text.encode()), (Path(folder, "model.safetensors"), weights)):
        with writing(target) as path:
            path.write_bytes(content)
            flush(path)
    with naming(folder):
        waiting.replace(Path(folder, "model.json"))
        for stale in Path(folder).glob(".model-*.json"):
            stale.unlink()


def flush(path: Path) -> None:
    """Before a file replaces its forerunner: a machine that went down then could keep neither."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def _waiting(folder: PathLike, weights: bytes) -> Path:
    return Path(folder, f".model-{hashlib.sha256(weights).hexdigest()[:16]}.json")


def _digest(description: dict[str, Any], weights: bytes) -> str:
    """Of all that decides a prediction."""
    parts = [description[key] for key in ("architecture", "arguments", "preprocessing", "task")]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode() + weights).hexdigest()


def _description(path: Path) -> Any:
    with reading(path), _blaming("it is not a model's JSON"):
        return json.loads(path.read_bytes())


def load_model(folder: PathLike) -> Any:
    description = _description(Path(folder, "model.json"))
    with reading(Path(folder, "model.safetensors")) as path, _blaming("it is not a safetensors file"):
        weights = path.read_bytes()
        tensors = safetensors.torch.load(weights)
    if (waiting := _waiting(folder, weights)).exists():  # a save was cut short between the two files
        description = _description(waiting)
    with naming(Path(folder, "model.json")):
        model = build(description, tensors)
        if description.get("sha256") != _digest(description, weights):
            raise InputError("damaged or changed: its hash is not that of this file and model.safetensors")
    return model


def read_checkpoint(path: PathLike) -> dict[str, Any]:
    """Open a checkpoint as tensors and plain values. One that would make Lightning import is refused."""
    from ..geometry.pullback.fields import Field

    # An operator's checkpoint of format 1 may hold this tuple of plain values. Lightning reads it again.
    torch.serialization.add_safe_globals([Field])
    with reading(path) as file:
        try:
            with zipfile.ZipFile(file) as archive:  # torch does not look at the checksums
                if sum(item.file_size for item in archive.infolist()) > MAX_BYTES or archive.testzip():
                    raise zipfile.BadZipFile
            checkpoint = torch.load(file, "cpu", weights_only=True)
        except Exception:  # torch's own message advises turning the protection off
            raise InputError("damaged, or it holds more than tensors and plain values") from None
        with _blaming("it is not a shapezoo checkpoint"):
            for key in ("hyper_parameters", "datamodule_hyper_parameters"):
                for name, value in checkpoint.get(key, {}).items():
                    items = value if isinstance(value, list | tuple) else [value]
                    plain = all(isinstance(item, str | int | float | None) for item in items)
                    if name.startswith("_") or name == "class_path" or not plain:
                        raise InputError(f"its setting {name!r} is not a plain value, and could import code")
            from_checkpoint(checkpoint)
    return checkpoint


def from_checkpoint(checkpoint: dict[str, Any]) -> Any:
    tensors = {name.removeprefix("model."): tensor.cpu() for name, tensor in checkpoint["state_dict"].items()}
    return build(checkpoint["shapezoo"], tensors)
