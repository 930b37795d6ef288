"""Which files of a folder count, and how a table names them."""

import argparse
from pathlib import Path

import pytest

from shapezoo.datamodules.listing import list_folder
from shapezoo.datamodules.parameters import list_cases
from shapezoo.geometry import InputError
from shapezoo.geometry.folders import shape_files
from shapezoo.scripts.covariates import read_study
from shapezoo.scripts.paths import input_paths, output_paths

STRAYS = [".DS_Store", "._a.ply", "Thumbs.db", "desktop.ini", "~$a.csv", ".~lock.a.csv#", "README.txt"]
STRAYS += [
    "__MACOSX/a.ply",
    "@eaDir/a/THUMB.png",
    "$RECYCLE.BIN/a.ply",
    "predictions.csv",
    "Participants.tsv",
]


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return [root / name for name in names]


def test_stray_files_are_passed_over_in_a_folder_and_under_a_star(tmp_path):
    shapes = touch(tmp_path, "A.PLY", "b.NII.GZ")
    touch(tmp_path, *STRAYS, "labels.csv")
    caught = sorted(path for path in tmp_path.iterdir() if not path.name.startswith("."))
    assert shape_files(tmp_path) == input_paths(caught, None) == input_paths([tmp_path / "*"], None) == shapes
    assert input_paths([tmp_path / "predictions.csv"], None) == [tmp_path / "predictions.csv"]
    assert list(output_paths(shapes, Path(), "vtp").values()) == [Path("A.vtp"), Path("b.vtp")]


@pytest.mark.parametrize("table", ["labels.csv", "Labels.csv.csv", "labels.csv.txt"])
def test_the_files_may_stand_under_any_header(tmp_path, table):
    files = touch(tmp_path, "e\u0301.NII.GZ", "b.ply", "c.ply")
    (tmp_path / table).write_text("Plant;Specimen;label\nP;\u00e9;NA\np;B;007\nQ;c;1e3\n", "utf-8")
    listing = list_folder(tmp_path, ["label"], None, group="plant")
    assert (listing.paths, listing.groups, listing.faults) == (files, ["p", "p", "q"], {})
    assert [listing.targets.names[k] for k in listing.targets.values] == ["NA", "007", "1e3"]
    assert "`Specimen` names the files" in listing.notes[0]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("labels.csv", "age,label\n1,a\n2,b\n", "Rename the one that names the files"),
        ("labels.csv", "id,twin_id,label\n1,2,a\n2,1,b\n", "Rename 'id' or 'twin_id'"),
        ("labels.csv", "file,species\n1,a\n2,b\n", "Choose one with --data.target"),
        ("labels.xlsx", "PK", "Save it as labels.csv"),
    ],
)
def test_a_table_that_leaves_doubt(tmp_path, name, text, cause):
    touch(tmp_path, "1.ply", "2.ply")
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        list_folder(tmp_path, ["label"], None)


def test_neither_names_nor_groups_are_parameters(tmp_path):
    touch(tmp_path, "1.vtu", "2.vtu")
    (tmp_path / "runs.csv").write_text("Sample no,speed,batch\n2,0.5,7\n1,1.5,8\nTotal,2,15\n")
    listing = list_cases(tmp_path, None, None, ["u"], "batch")
    assert (listing.targets.names, listing.targets.values.tolist()) == (["speed"], [[0.5], [1.5]])
    assert ([path.name for path in listing.paths], listing.groups) == (["2.vtu", "1.vtu"], ["7", "8"])


def test_covariates_find_their_shapes(tmp_path):
    (table := tmp_path / "a.csv").write_text(
        "Subject,site\n'=b,Z\u00fcrich\nc,Zu\u0308rich\na,Bern\n", "utf-8"
    )
    unset = {"test": None, "subject": None, "adjust": [], "numeric": [], "categorical": []}
    study = read_study(
        argparse.Namespace(table=table, key="file", **unset), ["a.NII.gz", "=b.ply", "c.ply"], []
    )
    assert (study.tested.groups, study.tested.columns.tolist()) == (["Bern", "Z\u00fcrich"], [[0], [1], [1]])


@pytest.mark.parametrize(
    ("file", "cell"),
    [
        ("sub-0{0}/anat/sub-0{0}_dseg.nii.gz", "sub-0{}"),
        ("P{}/mri/aseg.nii.gz", "p{}"),
        ("case_{}_left_mask.nrrd", "case_{}"),
        ("00{} seg.ply", "{}"),
    ],
)
def test_a_row_may_name_a_subject_and_not_its_file(tmp_path, file, cell):
    names = [file.format(k) for k in (1, 2, 3)]
    files, table = touch(tmp_path, *names), tmp_path / "labels.csv"
    table.write_text("participant_id,age\n" + "".join(f"{cell.format(k)},{k}0.5\n" for k in (3, 1, 2)))
    listing = list_folder(tmp_path, ["age"], None)
    ages = dict(zip(listing.paths, listing.targets.values[:, 0], strict=True))
    assert list(map(ages.get, files)) == [10.5, 20.5, 30.5]
    unset = {"subject": None, "adjust": [], "numeric": [], "categorical": []}
    study = read_study(argparse.Namespace(table=table, key="file", test="age", **unset), names, [])
    assert study.tested.columns[:, 0].tolist() == [10.5, 20.5, 30.5]


def test_a_short_name_never_takes_a_file_from_its_own_row(tmp_path):
    touch(tmp_path, "fin_1_v2.vtu", "fin_2_v2.vtu")
    (tmp_path / "parameters.csv").write_text("file,load\nfin_1,1\nfin_1_v2,2\nfin_2_v2,3\n")
    listing = list_cases(tmp_path, None, None, ["u"])
    assert listing.targets.values.tolist() == [[2], [3]] and len(listing.faults) == 1


def test_a_target_needs_a_table_of_the_usual_name(tmp_path):
    touch(tmp_path, "1.ply", "2.ply", "Arten.csv")
    with pytest.raises(InputError, match=r"no labels\.csv, with the columns file and Art"):
        list_folder(tmp_path, ["Art"], None)
