"""Every command and Python snippet of the README and the docs runs, page by page and in order.

A tutorial starts in an empty folder. Another page gets those files of `doc_samples` that it names. What
cannot run here is checked as far as it can be: see `OTHER_PROGRAMS` and `is_too_big`.
"""

import ast
import glob
import re
import shlex
import shutil
import textwrap
import tomllib
from contextlib import chdir
from itertools import pairwise
from pathlib import Path

import pooch
import pytest
import torch
import yaml
from doc_samples import SAMPLES, VARIABLES

from shapezoo.geometry import read_table
from shapezoo.scripts.main import main

ROOT = Path(__file__).parents[1]
PAGES = [
    path.relative_to(ROOT).as_posix() for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
]
PLACEHOLDERS = {"NAME": "varigrad.digits", "RUN": "runs/leaves", "COMMAND": "fit"}
CUT_SHORT = {
    "fit": "--trainer.max_steps=4 --trainer.accelerator=cpu --wandb.mode=disabled",
    "atlas": "--rounds=1",
    "stats": "--permutations=199",
}
LAUNCHERS = ("torchrun", "srun", "python")  # of `shapezoo`, which then runs in this one process
OTHER_PROGRAMS = {
    "make": lambda *targets: all(f"\n{target}:" in (ROOT / "Makefile").read_text() for target in targets),
    "python": lambda script, *_: (ROOT / script).is_file(),
    "pytest": lambda path="tests", *_: (ROOT / path).exists(),
    "sbatch": lambda *words: words[-1].endswith((".sh", ".sbatch")),  # the script is a block of its own
    "wandb": lambda action, *_: action in __import__("wandb.cli.cli", fromlist=["cli"]).cli.commands,
    "pip": lambda action, *words: (
        action == "install"
        and set(re.findall(r"\.\[(\w+)\]", " ".join(words)))
        <= set(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"])
    ),
    "export": lambda *words: all("=" in word for word in words),
}


def is_too_big(words):
    """Whether a fit needs a download, a GPU, the network or more processes. Then it is only parsed."""
    needs = r"--data\.name|--config[ =][\w-]+\.(?!yaml)|devices|num_nodes|cuda|gpu|precision|online"
    return words[0] == "fit" and re.search(needs, " ".join(words))


def steps(page):
    """Each block with its language, and each command within a sentence or a table."""
    text = (ROOT / page).read_text("utf-8")
    for language, block, inline in re.findall(r"```([^\n]*)\n(.*?)```|`([^`]+)`", text, re.DOTALL):
        if " title=" in language:  # a file to add to the package, which test_extending.py does
            assert page == "docs/extending.md"
        elif block:
            yield language or "sh", textwrap.dedent(block)
        elif re.match(rf"(shapezoo|{'|'.join([*OTHER_PROGRAMS, *LAUNCHERS])})\s+[^\s=]", inline):
            yield "inline", " ".join(inline.split())


class Sandbox:
    """The working folders of the pages, which share their samples and the results of equal commands."""

    def __init__(self, root):
        self.root, self.results, self.bare = root, {}, False

    def provide(self, words):
        for word in () if self.bare else words:
            name = next((n for n in (word, word.rstrip("/"), word.partition("/")[0]) if n in SAMPLES), None)
            if name is None or (path := Path(name.partition("/*")[0])).exists():
                continue
            if isinstance(SAMPLES[name], str):
                self.command(SAMPLES[name])
            else:
                torch.manual_seed(0)
                SAMPLES[name](path)

    def snippet(self, code, variables):
        texts = [node.value for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Constant)]
        self.provide(text for text in texts if isinstance(text, str) and f'Path("{text}")' not in code)
        exec(code, variables)

    def command(self, line, inline=False):
        words = [PLACEHOLDERS.get(word, word) for word in shlex.split(line, comments=True)]
        while words and re.match(r"[A-Z_]+=", words[0]):
            del words[0]
        starts = [k for k, word in enumerate(words) if word in ("shapezoo", "shapezoo.scripts")]
        if starts and words[0] in ("shapezoo", *LAUNCHERS):
            words = words[starts[0] + 1 :]
            # A sentence may name a command without giving its arguments.
            self.shapezoo([*words, "--help"] if inline and len(words) == 1 and words != ["list"] else words)
        elif words:
            assert words[0] in OTHER_PROGRAMS, f"no test knows how to check {line!r}"
            assert OTHER_PROGRAMS[words[0]](*words[1:]), line

    def shapezoo(self, words):
        if is_too_big(words):
            words = [*words, "--print_config"]
        out = words[words.index("--out") + 1] if "--out" in words else None
        key = (self.bare and Path.cwd(), *(word.replace("hippocampi", "masks") for word in words))
        if out and key in self.results and words[0] in CUT_SHORT and self.results[key].exists():
            if not Path(out).exists():
                shutil.copytree(self.results[key], out)
            return
        self.provide(word for flag, word in pairwise(words) if flag != "--out")
        typed = [name for word in words for name in ("*" in word and sorted(glob.glob(word))) or [word]]  # noqa: PTH207
        more = "" if words[-1] == "--help" or "--model.help" in words else CUT_SHORT.get(words[0], "")
        try:
            status = main(typed + more.split())
        except SystemExit as stop:  # after --help and --print_config
            assert stop.code in (0, None), words
            return
        assert status == 0, words
        if out:
            assert Path(out).exists(), words
            self.results[key] = Path(out).absolute()

    def follow(self, page):
        (folder := self.root / page.replace("/", "-")).mkdir()
        self.bare, variables = "tutorials" in page, {}
        variables |= {} if self.bare else VARIABLES
        with chdir(folder):
            for language, text in steps(page):
                if language == "python":
                    self.snippet(text, variables)
                elif language == "yaml":
                    assert isinstance(yaml.safe_load(text), dict)
                elif language != "text":
                    for line in text.replace("\\\n", " ").splitlines():
                        self.command(line, language == "inline")
        return folder


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PL_GLOBAL_SEED", "0")  # so that it is taken back afterwards
        patch.setattr(pooch, "retrieve", lambda *_: pytest.fail("the docs must run without a download"))
        yield Sandbox(tmp_path_factory.mktemp("docs"))


def check_outlines(folder):
    assert len(read_table(folder / "predictions.csv")) == 6
    assert len(set(read_table(folder / "runs/leaves/split.csv").text("group"))) == 30


def check_atlas(folder):
    age, sex = (read_table(folder / name / "test.csv") for name in ("age", "sex"))
    assert age.numbers("p") < 0.05 < sex.numbers("p")
    assert age.numbers("significant_vertices") > 0 == sex.numbers("significant_vertices")


def check_surrogate(folder):
    assert len(list(folder.glob("solved/*.vtu"))) == 3
    assert read_table(folder / "runs/fins/test.csv").numbers("relative_error").mean() < 0.05


CLAIMS = {"outlines": check_outlines, "atlas": check_atlas, "surrogate": check_surrogate}


@pytest.mark.filterwarnings("ignore::lightning_fabric.utilities.warnings.PossibleUserWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))])
def test_the_page_can_be_followed(page, sandbox):
    folder = sandbox.follow(page)
    if sandbox.bare:
        CLAIMS[Path(page).stem](folder)


@pytest.mark.parametrize(
    "line",
    [
        "shapezoo atlas masks/ --output atlas/",
        "shapezoo fit --config svarm --trainer.devices 2 --trainer.node 2",
        "torchrun -m shapezoo.scripts atlas nowhere/ --out atlas/",
        "make coffee",
        "python benchmarks/none.py",
        "curl somewhere",
    ],
)
def test_a_wrong_command_is_caught(line, tmp_path):
    with chdir(tmp_path), pytest.raises(AssertionError):
        Sandbox(tmp_path).command(line)
