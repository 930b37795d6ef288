"""The run folder: whose it is, and whether its fit is to be started, resumed or left alone."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from ..datamodules.base import CaseData
from ..geometry import InputError, read_table
from ..geometry.files import is_stray, write_table
from ..geometry.files.faults import decoding, reading, writing

FORMAT = 1  # of run.json

# Settings that do not change what is learned. The data is compared by content, and not by where it lies.
_INCIDENTAL = (
    "out", "ckpt_path", "wandb.", "data.root", "data.surface", "data.covariates", "data.num_workers",
    "trainer.logger", "trainer.default_root_dir",
    "trainer.enable_progress_bar", "trainer.enable_model_summary",
    "trainer.log_every_n_steps",
)  # fmt: skip


class RunFolder:
    """The files of one fit.

    Attributes:
        state: The content of `run.json`: the wandb id, a hash of the data and, in the end, the results.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.config, self.checkpoint = path, path / "config.yaml", path / "last.ckpt"
        self.state: dict[str, Any] = {}
        if (path / "run.json").exists():
            with reading(path / "run.json") as file, decoding("a run's JSON"):
                self.state = json.loads(file.read_bytes())
                if self.state["format_version"] != FORMAT:
                    raise InputError("it is from a newer shapezoo: upgrade this one")

    @property
    def finished(self) -> bool:
        return "results" in self.state

    @contextmanager
    def claimed(self, config: str, data: CaseData) -> Iterator[None]:
        """Hold the folder for the fit with this YAML config and data. Any other fit's folder is refused."""
        if not self.state and self.path.exists() and any(not is_stray(p) for p in self.path.iterdir()):
            raise InputError(f"{self.path}: it has other files in it, so give a new or empty folder as --out")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(f"{self.path}: another fit is running there") from None
        with lock:
            self.state = RunFolder(self.path).state
            if not self.state:
                self.update(format_version=FORMAT, wandb_id=secrets.token_hex(6), data=data.fingerprint())
            self._refuse_another(config, data)
            for draft in self.path.glob(f".{'[0-9a-f]' * 16}.*"):  # of saves that were killed
                draft.unlink()
            if not self.config.exists():
                cohort = data.cohort
                parts = {row: part for part, rows in data.parts.items() for row in rows}
                groups = cohort.groups or [""] * len(cohort.names)
                rows = (
                    {"file": cohort.names[k], "split": parts[k], "group": groups[k], "key": cohort.keys[k]}
                    for k in sorted(parts)
                )
                write_table(self.path / "split.csv", rows)
                with writing(self.config) as path:
                    path.write_text(config, "utf-8")
            yield

    def _refuse_another(self, config: str, data: CaseData) -> None:
        changes = []
        if self.config.exists():
            with reading(self.config) as file, decoding("YAML"):
                old, new = _flat(yaml.safe_load(file.read_bytes())), _flat(yaml.safe_load(config))
            # A setting that only one side has came or went with a release.
            names = [name for name in new if name in old and not name.startswith(_INCIDENTAL)]
            changes = [f"{name} is {old[name]}, not {new[name]}" for name in names if old[name] != new[name]]
        if not changes and self.state["data"] != data.fingerprint():
            changes = ["its data was different"]
        if changes:
            raise InputError(f"{self.path} holds a different fit ({'; '.join(changes)}). Give another --out")

    def update(self, **facts: Any) -> None:
        text = json.dumps(self.state | facts, indent=2) + "\n"
        with writing(self.path / "run.json") as path:
            path.write_text(text, "utf-8")
        self.state = json.loads(text)

    def seen(self, column: str) -> dict[str, str]:
        """By "key" or "group", the part that each had in the fit. If it had two, training counts."""
        table = read_table(self.path / "split.csv", expect=["file", "split", "group", "key"])
        pairs = [
            (name, part) for name, part in zip(table.text(column), table.text("split"), strict=True) if name
        ]
        return dict(sorted(pairs, key=lambda pair: ("test", "val", "train").index(pair[1])))


def _flat(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in config.items():
        if isinstance(value, dict):
            flat |= {prefix + name: "set", **_flat(value, f"{prefix}{name}.")}
        else:
            flat[(prefix + name).replace("init_args.", "")] = value
    return flat
