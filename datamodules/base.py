"""What all the data modules share: splits, a fingerprint, and loaders whose order can be resumed."""

import hashlib
import json
import math
from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, DistributedSampler

from ..geometry import InputError
from .splits import folds, split


def as_list(names: str | list[str]) -> list[str]:
    """YAML leaves a list as text if its names hold brackets, as those of `[Load [N], E [GPa]]` do."""
    if not isinstance(names, str):
        return list(names)
    return [name.strip() for name in names[1:-1].split(",")] if names[:1] + names[-1:] == "[]" else [names]


class Shard(DistributedSampler):
    """One rank's part of each batch that a single process would make of all the ranks' `batch_size`.

    No case is repeated, except that a rank which gets nothing of the last batch takes one as a stand-in.
    """

    def __init__(self, rows: Any, batch_size: int, *args: Any, **kwargs: Any) -> None:
        super().__init__(rows, *args, **kwargs)
        self.cases, self.batch_size = len(rows), batch_size
        self.own = len(range(self.rank, self.cases, self.num_replicas))

    def __len__(self) -> int:
        return self.own if self.own % self.batch_size else self.num_samples

    def __iter__(self) -> Iterator[int]:
        return islice(super().__iter__(), len(self))

    def share(self, batch: int) -> float:
        """The weight on this rank's mean loss that makes the mean over ranks the mean over cases."""
        start, size, ranks = batch * self.batch_size, self.batch_size, self.num_replicas
        return ranks * min(self.own - start, size) / min(self.cases - start * ranks, size * ranks)


class CaseData(LightningDataModule):
    """Cases in a training, a validation and a test part. A subclass defines `cohort`, `facts` and `collate`.

    Attributes:
        root: The user's file or folder, if that is where the data comes from.
        name: Otherwise the name of a public or a generated set.
    """

    root: Any = None
    name: str | None = None

    def __init__(
        self, val_share: float, test_share: float, batch_size: int, num_workers: int, seed: int
    ) -> None:
        super().__init__()
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}")
        self.val_share, self.test_share, self.seed = val_share, test_share, seed
        self.batch_size, self.num_workers = batch_size, num_workers
        self._epoch = 0

    @cached_property
    def cohort(self) -> Any:
        """The cases, with at least the attributes of `splits.Cases`."""
        raise NotImplementedError

    def facts(self) -> list[Any]:
        """All that a fit learns from besides the cases' keys, as JSON-able values, the intake last."""
        raise NotImplementedError

    def collate(self) -> Callable[[list[int]], Any]:
        """From rows of the cohort to a batch. It may be sent to workers."""
        raise NotImplementedError

    @cached_property
    def parts(self) -> dict[str, np.ndarray]:
        """The rows of the cohort that are for "train", "val" and "test"."""
        return split(self.cohort, self.val_share, self.test_share, self.seed)

    def folds(self, count: int) -> list[Self]:
        """The same cases, split in turn for a cross-validation that keeps groups whole."""
        copies = []
        for parts in folds(self.cohort, count, self.val_share, self.seed):
            copies.append(copy(self))
            copies[-1].parts = parts
        return copies

    def judge_with(self, names: list[str], seen: dict[str, str], groups: dict[str, str]) -> None:
        """Make this data, whatever has changed in it, fit to judge a model by.

        Args:
            names: Of the model's outputs.
            seen: By key, the part that each case had in the model's fit. Only cases that had none, or
                were for testing, are tested.
            groups: The same by group. It counts if the data has any of those cases, and so is one study.
        """
        cohort = self.cohort
        groups = groups if seen.keys() & cohort.keys else {}
        by_group = (groups.get(group, "test") for group in cohort.groups or [""] * len(cohort.keys))
        was = np.array(list(map(seen.get, cohort.keys, by_group)))
        test = np.flatnonzero((was == "test") & (np.array(cohort.splits or "test") == "test"))
        self.parts = {"val": np.flatnonzero(was == "val") if "val" in was else test, "test": test}

    def fingerprint(self) -> str:
        """A hash of all that a fit learns from. It does not depend on where the files lie."""
        *facts, intake = self.facts()
        parts = {name: rows.tolist() for name, rows in self.parts.items()}
        return hashlib.sha256(json.dumps([self.cohort.keys, *facts, parts, intake]).encode()).hexdigest()

    def state_dict(self) -> dict[str, Any]:
        progress: Any = self.trainer and self.trainer.fit_loop.epoch_progress.current
        return {"fingerprint": self.fingerprint(), "epoch": progress.processed if progress else 0}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._epoch = state["epoch"]

    def batches(self, ranks: int) -> int:
        """In an epoch of training, for each process."""
        return math.ceil(len(self.parts["train"]) / (self.batch_size * ranks))

    def train_dataloader(self) -> DataLoader:
        return self._loader("train")

    def val_dataloader(self) -> DataLoader:
        return self._loader("val")

    def test_dataloader(self) -> DataLoader:
        return self._loader("test")

    def _sampler(self, items: Any, batch_size: int, part: str) -> Shard:
        """Even for one process: its order follows from the seed and the epoch alone, as resuming needs."""
        ranks, rank = (self.trainer.world_size, self.trainer.global_rank) if self.trainer else (1, 0)
        sampler = Shard(items, batch_size, ranks, rank, shuffle=part == "train", seed=self.seed)
        sampler.set_epoch(self._epoch)  # workers start on their batches before Lightning sets it
        return sampler

    def _loader(self, part: str) -> DataLoader:
        rows: Any = self.parts[part]
        if not len(rows):
            raise InputError(f"the data has no {part} part")
        return DataLoader(
            rows,
            self.batch_size,
            sampler=self._sampler(rows, self.batch_size, part),
            collate_fn=self.collate(),
            num_workers=self.num_workers,
            persistent_workers=self.num_workers > 0,  # starting one may take far longer than an epoch
        )
