import numpy as np
import pytest
from helpers import circle

from shapezoo.datamodules import ShapeData
from shapezoo.geometry import read_shape, read_table

SPECIES = ["oak", "oak", "NA", "NA", "007", "007"]
RNG = np.random.default_rng(0)
LEAVES = [
    (circle(24, lobes=2).points.numpy() * RNG.uniform(9, 10, 2) + RNG.random(2)).round(3) for _ in SPECIES
]


def long(header, row, between=()):
    rows = [header]
    for k, leaf in enumerate(LEAVES):
        rows += [row(k, n, x, y) for n, (x, y) in enumerate(leaf)] + list(between)
    return rows


def pairs(tags):
    return [f"{axis}{tag}" for tag in tags for axis in "xy"]


USUAL = long(["Specimen", "Species", "X (mm)", "Y (mm)"], lambda k, n, x, y: [f"L{k}", SPECIES[k], x, y])
NUMBERED = long(["leaf", "species", "point", "x", "y"], lambda k, n, x, y: [k, SPECIES[k], n, x, y])
WIDE = [["id", "species", *pairs(range(1, 25))], *([k, SPECIES[k], *x.ravel()] for k, x in enumerate(LEAVES))]
SHEETS = {
    "long": USUAL,
    "units": [USUAL[0], ["", "", "mm", "mm"], *USUAL[1:]],
    "titled": [["Herbarium, spring"], [], *USUAL],
    "typed once": long(USUAL[0], lambda k, n, x, y: [f"L{k}" * (n == 0), SPECIES[k] * (n == 0), x, y]),
    "numbered by species": long(["species", "leaf", "x", "y"], lambda k, n, x, y: [SPECIES[k], k % 2, x, y]),
    "unusual name": long(["Blatt", "species", "x", "y"], lambda k, n, x, y: [f"B{k}", SPECIES[k], x, y]),
    "sides": long(["id", "species", "side", "x", "y"], lambda k, n, x, y: [k, SPECIES[k], "lr"[n > 9], x, y]),
    "sorted by point": [NUMBERED[0], *sorted(NUMBERED[1:], key=lambda row: -row[2])],
    "no names": [row[1:] for row in NUMBERED],
    "blank rows": long(["species", "x", "y"], lambda k, n, x, y: [SPECIES[k], x, y], [[]]),
    "wide": WIDE,
    "wide, sorted as text": [[row[k] for k in np.argsort(WIDE[0])] for row in WIDE],
    "wide without labels": [row[2:] for row in WIDE],
    "side by side": [pairs(range(1, 7)), *np.hstack(LEAVES).tolist()],
    "side by side without names": [pairs([""] * 6), *np.hstack(LEAVES).tolist()],
}


def save(path, rows, european=False):
    text = "\r\n".join(";".join(map(str, row)) for row in rows)
    path.write_text(text.replace(".", ",") if european else text.replace(";", "\t"), "utf-8-sig")
    return path


@pytest.mark.parametrize("european", [False, True])
@pytest.mark.parametrize("name", SHEETS)
def test_each_layout_gives_the_same_leaves(shapezoo, tmp_path, name, european):
    out = tmp_path / "leaves"
    assert "6 shapes of 24 points" in shapezoo(
        "split", save(tmp_path / "a.csv", SHEETS[name], european), "--out", out
    )
    if "side by side" in name or "without labels" in name:
        files = sorted(out.glob("*.csv"))
    else:
        labels = read_table(out / "labels.csv")
        assert labels.text("species") == SPECIES and "side" not in labels
        files = [out / file for file in labels.text("file")]
    np.testing.assert_array_equal([read_shape(file, kind="cloud").points for file in files], LEAVES)


def test_the_folder_is_one_to_train_on(shapezoo, tmp_path):
    names = ["labels", "../a", "A", "a", ".b", "=1"]
    rows = long(["file", "label", "plant", "x", "y"], lambda k, n, x, y: [names[k], k % 2, k // 2, x, y])
    shapezoo("split", save(tmp_path / "a.csv", rows), "--out", tmp_path / "leaves")
    cohort = ShapeData(tmp_path / "leaves", group="plant").cohort
    assert len(cohort.names) == 6 and list(cohort.groups) == list("001122")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "leaves"]


def test_a_rerun_loses_neither_another_sheets_shapes_nor_added_labels(shapezoo, tmp_path):
    out, sheet = tmp_path / "leaves", save(tmp_path / "oak.csv", USUAL)
    for _ in range(2):
        shapezoo("split", sheet, "--out", out)
    assert "shapes of oak.csv" in shapezoo("split", save(tmp_path / "elm.csv", WIDE), "--out", out, code=1)
    typed = (out / "labels.csv").read_text().replace("\n", ",plant\n")
    (out / "labels.csv").write_text(typed)
    assert "['plant']" in shapezoo("split", sheet, "--out", out, code=1)
    assert (out / "labels.csv").read_text() == typed and (out / "L0.csv").exists()


def test_short_rows_are_outlines_of_fewer_points(shapezoo, tmp_path):
    sheet = save(tmp_path / "a.csv", [*WIDE[:-1], WIDE[-1][:-8]])
    assert "of 20 to 24 points" in shapezoo("split", sheet, "--out", tmp_path / "leaves")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (USUAL + USUAL[1:25], "'L0' starts on line 2 and again on line 146"),
        ([*USUAL[:5], ["L0", "oka", 1, 2], *USUAL[5:]], "two values of 'Species'"),
        ([*USUAL[:5], ["L0", "oak", "", 2], *USUAL[5:]], "point 5 of 'L0' is missing"),
        ([*USUAL[:5], ["L0", "oak", "1o", 2], *USUAL[5:]], "line 6: '1o' is not a finite number"),
        (USUAL[:25], "one shape"),
        (WIDE[1:], "a header with x and y"),
        ([row[:-1] for row in WIDE], "do not pair up"),
        ([pairs(range(9)), *RNG.random((9, 18)).tolist()], "--shapes rows"),
    ],
)
def test_faults_are_named_and_nothing_is_written(shapezoo, tmp_path, rows, cause):
    assert cause in shapezoo("split", save(tmp_path / "a.csv", rows), "--out", tmp_path / "leaves", code=1)
    assert not (tmp_path / "leaves").exists()
