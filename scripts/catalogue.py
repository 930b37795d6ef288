"""`shapezoo list`."""

import argparse

from ..models.catalogue import PRETRAINED, about, list_pretrained, list_recipes


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        f"shapezoo {command}", description="Show the recipes and pretrained models."
    )
    parser.add_argument("name", nargs="?", choices=list_pretrained(), help="print this model's card instead")
    if name := parser.parse_args(argv).name:
        print((PRETRAINED / name / "README.md").read_text("utf-8"), end="")
        return
    print("Recipes, for `shapezoo fit --config NAME`:")
    for name in list_recipes():
        if name not in list_pretrained():
            print(f"  {name}")
    print("\nPretrained models, for `shapezoo predict NAME FILES`. Each is also the recipe that retrains it:")
    width = max(map(len, list_pretrained()), default=0)
    for name in list_pretrained():
        facts = about(name)
        print(f"  {name:{width}}  {facts['summary']}; {facts['result']}")
