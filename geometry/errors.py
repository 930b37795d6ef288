"""The error that blames the input and not the program."""

from collections.abc import Mapping


class InputError(ValueError):
    """Something that the user can put right. The command line prints it without a traceback."""


class BadFiles(InputError):
    """Several faults at once, so that one run names them all.

    Attributes:
        causes: What is wrong, by file name.
    """

    def __init__(self, causes: Mapping[str, str]) -> None:
        super().__init__(dict(causes))
        self.causes = dict(causes)

    def __str__(self) -> str:
        count = len(self.causes)
        lines = [f"  {name}: {cause}" for name, cause in self.causes.items()]
        return "\n".join([f"{count} file{'s' * (count != 1)} cannot be used:", *lines])
