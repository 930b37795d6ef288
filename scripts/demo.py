"""`shapezoo demo`: the whole job on data that needs no download."""

import argparse
from pathlib import Path


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        f"shapezoo {command}",
        description="Train on outlines of handwritten digits, predict, and show the pretrained models.",
        epilog="Other options go to `shapezoo fit`.",
    )
    parser.add_argument(
        "--out", type=Path, default=Path("runs/demo"), help="the run folder (default: %(default)s)"
    )
    options, rest = parser.parse_known_args(argv)
    _demo(options.out, rest)


def _demo(out: Path, rest: list[str]) -> None:
    from ..datamodules import ShapeData
    from ..geometry import read_table, write_shape
    from ..models import load_pretrained
    from . import fit
    from .gallery import write_gallery
    from .predict_shapes import predict

    fit.run("fit", ["--config=varigrad.digits", "--trainer.accelerator=cpu", f"--out={out}", *rest])

    data = ShapeData(name="digits")
    cohort = data.cohort
    truths: dict[str, int] = {}
    for row in data.parts["test"]:
        truths.setdefault(cohort.targets.names[cohort.targets.values[row]], row)
    paths = {digit: out / "new" / f"digit_{digit}.obj" for digit in sorted(truths)}
    for digit, path in paths.items():
        write_shape(path, cohort.shape(truths[digit]))
    print(f"\nshapezoo predict {out} {out / 'new'} --out {out / 'predictions.csv'}")
    predict(load_pretrained(out), list(paths.values()), out / "predictions.csv")
    table = read_table(out / "predictions.csv")
    for path, label, share in zip(
        paths.values(), table.text("prediction"), table.numbers("confidence"), strict=True
    ):
        print(f"  {path.name} is a {label} ({share:.0%})")
    write_gallery(out / "gallery.html")
    print(f"\nThe pretrained models at work: {out / 'gallery.html'}")
