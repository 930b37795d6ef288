import shutil

import numpy as np
import pytest
import torch
from helpers import circle, sphere, write_folder

from shapezoo.datamodules import ShapeData, folder
from shapezoo.datamodules.labels import guess_task
from shapezoo.geometry import BadFiles, InputError, Shape, write_shape


def labels(data):
    targets = data.cohort.targets
    return dict(zip(data.cohort.names, (targets.names[k] for k in targets.values), strict=True))


def test_labels_stay_as_typed_and_other_columns_can_be_regressed(tmp_path):
    write_folder(tmp_path)
    assert list(labels(ShapeData(tmp_path)).values())[:3] == ["oak", "NA", "007"]
    targets = ShapeData(tmp_path, target="Length").cohort.targets
    assert (targets.task, targets.values[0, 0]) == ("regress", 1050)


def test_a_table_as_a_spreadsheet_saves_it_with_names_as_people_type_them(tmp_path):
    for name in ("Érable.csv", "sub/b.CSV", "sub/c.csv", "unlabelled.csv", "blank.csv"):
        write_shape(tmp_path / name, circle(20))
    (tmp_path / "._b.csv").write_bytes(b"\0")
    text = "My leaves;\r\n\r\nFile;Label\r\ne\u0301rable;x\r\nsub\\B.csv;y\r\nc.csv;x\r\nblank.csv;\r\n"
    (tmp_path / "Labels.CSV").write_text(text, "utf-8-sig", newline="")
    data = ShapeData(tmp_path)
    assert labels(data) == {"Érable.csv": "x", "sub/b.CSV": "y", "sub/c.csv": "x"}
    assert "Left out: 2 files" in data.cohort.notes[0]


@pytest.mark.parametrize("layout", ["{label}/{k}.obj", "{split}/{label}/{k}.obj", "{label}/{split}/{k}.obj"])
def test_one_subfolder_for_each_class(tmp_path, layout):
    for k in range(12):
        name = layout.format(label="ab"[k % 2], k=k, split="test" if k < 2 else "train")
        write_shape(tmp_path / name, circle(20 + k))
    write_shape(tmp_path / ("train/stray.obj" if layout.startswith("{split}") else "stray.obj"), circle(9))
    data = ShapeData(tmp_path)
    assert data.cohort.targets.names == ["a", "b"]
    assert all(label in name.split("/") for name, label in labels(data).items())
    assert (data.cohort.intake.kind, data.cohort.intake.dim) == ("curve", 2)
    if "split" in layout:
        for each in (data, ShapeData(tmp_path, task="deform")):
            assert sorted(each.cohort.names[k][-5:] for k in each.parts["test"]) == ["0.obj", "1.obj"]


def test_a_model_of_open_curves_will_read_tables_as_open():
    assert ShapeData.from_shapes([Shape.polyline(circle(9).points)] * 3).cohort.intake.table == "open"


def test_the_meaning_of_tables_is_decided_once_for_the_folder(tmp_path):
    write_folder(tmp_path, count=6)
    write_shape(tmp_path / "s00.csv", Shape.polyline(circle(60).points[:30]))
    cohort = ShapeData(tmp_path).cohort
    assert (cohort.intake.table, cohort.shape(0).n_atoms) == ("closed", 30)
    assert "closed outlines, which 5 of 6" in cohort.notes[0]
    assert "look like open curves" in cohort.notes[1] and cohort.notes[1].endswith(": s00.csv.")
    assert ShapeData(tmp_path, kind="open").cohort.shape(0).n_atoms == 29
    assert ShapeData(tmp_path, kind="cloud").cohort.intake.kind == "cloud"


def test_one_message_names_every_bad_file(tmp_path):
    write_folder(tmp_path, "surface", ".obj", 12)
    triangle = "v 0 0 0\nv 1 0 0\nv 0 1 {}\nf 1 2 {}\n"
    (tmp_path / "s00.obj").write_text("")
    (tmp_path / "s01.obj").write_text(triangle.format("nan", 3))
    (tmp_path / "s02.obj").write_text(triangle.format(0, 9))
    (tmp_path / "s03.obj").write_bytes(bytes(range(256)))
    (tmp_path / "s04.obj").unlink()
    write_shape(tmp_path / "s05.obj", circle())
    write_shape(tmp_path / "s06.obj", Shape(np.ones((3, 3)), [[0, 1, 2]]))
    with (tmp_path / "labels.csv").open("a") as table:
        table.write("S07.obj,oak,1\n")
    with pytest.raises(BadFiles) as caught:
        ShapeData(tmp_path).train_dataloader()
    causes = [
        "empty",
        "not finite",
        "out of range",
        "",
        "label without a file",
        "mixed",
        "empty",
        "listed again",
    ]
    lines = str(caught.value).lower().splitlines()[1:]
    assert len(lines) == len(causes)
    for k, cause in enumerate(causes):
        assert any(f"s0{k}.obj" in line and cause in line for line in lines), (k, lines)


def test_mixed_dimensions(tmp_path):
    write_folder(tmp_path, count=6)
    write_shape(tmp_path / "s01.csv", Shape(sphere().points))
    with pytest.raises(BadFiles, match=r"s01.csv: mixed dimensions"):
        ShapeData(tmp_path).train_dataloader()


def test_the_cache_goes_by_content(tmp_path, monkeypatch):
    first = ShapeData(write_folder(tmp_path / "a"))
    fingerprint = first.fingerprint()
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    with monkeypatch.context() as patch:
        patch.setattr(folder, "read_shape", None)
        assert ShapeData(tmp_path / "b").fingerprint() == fingerprint
    write_shape(tmp_path / "b" / "s00.csv", circle(radius=50))
    changed = ShapeData(tmp_path / "b")
    assert changed.fingerprint() != fingerprint
    assert changed.cohort.atoms.radius[0] == pytest.approx(50, rel=1e-3)


@pytest.mark.parametrize(
    ("column", "task"),
    [
        (["oak", "elm"], "classify"),
        ([str(k % 65) for k in range(1300)], "classify"),
        (["0.5", "1e3", "2"] * 9, "classify"),
        ([f"{k % 12:03}" for k in range(60)], "classify"),
        ([str(20 + k % 40) for k in range(300)], "regress"),
        ([f"{k},5" for k in range(30)], "regress"),
        ([*map(str, range(50, 80)), "n/a"], "regress"),
    ],
)
def test_which_columns_are_measurements(column, task):
    assert guess_task(column) == task


def test_a_slip_in_a_column_of_numbers_is_named(tmp_path):
    table = write_folder(tmp_path) / "labels.csv"
    table.write_text(table.read_text().replace("1050.000", "1O50"))
    with pytest.raises(InputError, match=r"line 2.*1O50"):
        ShapeData(tmp_path, target="length").train_dataloader()


def test_workers_give_the_same_batches(tmp_path):
    write_folder(tmp_path)
    alone, helped = (next(iter(ShapeData(tmp_path, num_workers=n).train_dataloader())) for n in (0, 1))
    torch.testing.assert_close(alone, helped, rtol=0, atol=0)


def test_labels_and_groups_that_look_alike(tmp_path):
    write_folder(tmp_path, count=4)
    rows = ["file,label,group", "s00,\u00e9,Ann", "s01,e\u0301,ann", "s02,Aa,Bo", "s03,aa,Cy"]
    (tmp_path / "labels.csv").write_text("\n".join(rows), "utf-8")
    cohort = ShapeData(tmp_path).cohort
    assert cohort.targets.names == ["Aa", "aa", "\u00e9"]
    assert len(set(cohort.groups)) == 3
    assert "'Aa', 'aa'" in cohort.notes[0]
    (tmp_path / "labels.csv").write_text("\n".join(rows).replace("Cy", "A nn"), "utf-8")
    with pytest.raises(InputError, match="'Ann' on line 2 and 'A nn' on line 5 look like one name"):
        _ = ShapeData(tmp_path).cohort
