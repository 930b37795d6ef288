"""The short help of `fit`, `validate` and `test` is plain text, so it is held against the real parser."""

import re
import shlex

import pytest
import yaml

from shapezoo.models import list_recipes
from shapezoo.scripts.main import main


@pytest.fixture
def answer(capsys):
    def run(*words, code=0):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, words)))
        printed = "".join(capsys.readouterr())
        assert stop.value.code == code, printed
        return printed

    return run


def flags(text):
    return set(re.findall(r"^  (?:-\w, |-\w \w+, )?(--[\w.-]+)", text, re.MULTILINE))


@pytest.mark.parametrize("recipe", ["varifold-pairs", "operator", "eells"])
def test_fit_has_the_flags_and_the_defaults_that_its_help_names(shapezoo, answer, recipe):
    sections = shapezoo("fit", "--help").split("\n\n")
    text = "\n".join(part for part in sections if "(as in" not in part or f"(as in {recipe})" in part)
    assert "(as in" in text
    config = yaml.safe_load(answer("fit", "--config", recipe, "--print_config"))
    known = flags(answer("fit", "--config", recipe, "--help-all"))
    known |= {f"--model.{name}" for name in config["model"]["init_args"]}
    assert flags(text) - known == {"--help-all"}
    defaults = re.findall(r"--(data|trainer)\.(\w+) .*\(default: ([\d.]+|label)\)", text)
    assert len(defaults) > 1
    assert all(str(config[group][name]) == value for group, name, value in defaults)


@pytest.mark.parametrize("command", ["validate", "test"])
def test_so_do_validate_and_test(shapezoo, answer, command):
    assert flags(shapezoo(command, "runs/none", "-h")) - flags(answer(command, "--help-all")) == {
        "--help-all"
    }


def test_the_recipes_are_all_there_and_the_examples_parse(shapezoo, answer):
    text = shapezoo("fit", "--help")
    rows = text.partition("recipes:\n")[2].partition("\n\n")[0].splitlines()
    named = [name for row in rows for name in row.strip().partition("  ")[0].split(", ")]
    assert sorted(named) == [name for name in list_recipes() if "." not in name]
    examples = re.findall(r"^  shapezoo (.*)", text, re.MULTILINE)
    assert examples
    for example in examples:
        answer(*shlex.split(example), "--print_config")


def test_a_mistyped_flag_gets_a_short_answer(answer):
    lines = answer("fit", "--config=svarm", "--data.rot=leaves", code=2).splitlines()
    assert len(lines) <= 3
    assert "--data.rot" in lines[-1]
