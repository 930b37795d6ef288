"""Finding a trained model."""

from pathlib import Path
from typing import Any

from ..geometry import InputError
from ..geometry.files.faults import PathLike
from .catalogue import PRETRAINED, list_pretrained
from .storage import from_checkpoint, load_model, read_checkpoint


def load_pretrained(name: PathLike) -> Any:
    """Load a packaged model by name, or that of a run folder or a checkpoint. Nothing is downloaded."""
    path = Path(name).expanduser()
    if path.name in ("model.json", "model.safetensors"):
        return load_model(path.parent)
    if (path / "model.json").exists():
        return load_model(path)
    if str(name) in list_pretrained():
        return load_model(PRETRAINED / name)
    if path.is_file() and path.suffix == ".ckpt":
        return from_checkpoint(read_checkpoint(path))
    if (path / "config.yaml").exists():
        raise InputError(f"{path}: this fit has not finished; run its command again to resume it")
    raise InputError(f"{name}: neither a run folder nor a pretrained model ({', '.join(list_pretrained())})")
