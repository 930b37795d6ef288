"""From the words that users type to those that LightningCLI takes."""

import json
import os
import re
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import yaml

from ..geometry import InputError
from ..geometry.files.faults import decoding, reading
from ..models.catalogue import RECIPES, list_recipes
from ..models.registry import modules

_ANY_MODULE = "shapezoo.models.module.ShapeModule"
_TAKE_A_PATH = ("--config=", "--out=", "--ckpt_path=")


def expanded(command: str, argv: list[str]) -> list[str]:
    """Recipes' names become files, and `validate` and `test` get the data settings of their run."""
    if command != "fit" and argv and not argv[0].startswith("-"):
        argv = ["--out", *argv]
    words = (
        part for word in argv for part in (word.split("=", 1) if word.startswith(_TAKE_A_PATH) else [word])
    )
    configs, flags = [], []
    for word in words:
        if word in ("--config", "-c"):
            configs.append(_config(next(words, "")))
        else:
            flags.append(word)
    if (
        command == "fit"
        and not configs
        and not any(re.match(r"-h|--help|--print|--model(=|$|\.help)", f) for f in flags)
    ):
        raise InputError(f"give --config, a YAML file or one of the recipes: {', '.join(list_recipes())}")
    stored: list[str] = []
    if command != "fit" and not {"-h", "--help"} & set(flags):
        home = _run_folder(command, configs, dict(pairwise(flags)))
        stored, flags = _stored_flags(home / "config.yaml", flags), [*flags, f"--out={home}"]
        configs = [path for path in configs if path.parent not in (home, RECIPES)]
    # Configs go first, so that flags override them wherever they were typed.
    return [*stored, *(f"--config={path}" for path in configs), *flags]


def module_class(words: list[str]) -> Any:
    """The Lightning module that the expanded words choose last, since `--data.*` depends on its family."""
    chosen = resolve_name("shapezoo.models.SVarM")
    for word, following in pairwise([*words, ""]):
        flag, _, value = word.partition("=")
        if flag in ("--config", "--model", "--model.class_path"):
            with suppress(Exception):  # the parser is about to read the same, and to name any fault
                value = value or following
                found = yaml.safe_load(Path(value).read_bytes() if os.path.isfile(value) else value)  # noqa: PTH113
                found = found["model"] if flag == "--config" else found
                if isinstance(found, str) and (nested := Path(value).parent / found).is_file():
                    found = yaml.safe_load(nested.read_bytes())
                name = found if isinstance(found, str) else found["class_path"]
                candidate = resolve_name(name if "." in name else f"shapezoo.models.{name}")
                chosen = candidate if hasattr(candidate, "network") else chosen
    return chosen


def _config(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    if name not in list_recipes():
        raise InputError(f"--config {name}: neither a file nor a recipe ({', '.join(list_recipes())})")
    return RECIPES / f"{name}.yaml"


def _run_folder(command: str, configs: list[Path], values: dict[str, str]) -> Path:
    folders = [Path(values["--out"])] if "--out" in values else []
    folders += [Path(values["--ckpt_path"]).parent] if "--ckpt_path" in values else []
    for folder in folders + [path.parent for path in configs]:
        if (folder / "run.json").exists():
            return folder
    raise InputError(f"give a run folder, as in `shapezoo {command} runs/leaves`")


def _stored_flags(path: Path, flags: list[str]) -> list[str]:
    """A run folder may be a stranger's, and a whole config can name code to import. So only plain data
    settings and the name of one of our own modules are taken from it."""
    with reading(path) as file, decoding("a run's config"):
        config = yaml.safe_load(file.read_bytes())
        name, data = config["model"]["class_path"].rpartition(".")[2], dict(config["data"])
    if any(flag.startswith(("--data.root", "--data.name")) for flag in flags):
        data |= {"root": None, "name": None}
    for value in data.values():
        if not all(
            isinstance(item, str | int | float | None)
            for item in (value if isinstance(value, list) else [value])
        ):
            raise InputError(f"{path}: {value!r} is not a plain value")
    model = f"shapezoo.models.{name}" if name in modules() else _ANY_MODULE
    return [f"--config={json.dumps({'model': {'class_path': model}, 'data': data})}"]
