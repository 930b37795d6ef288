import re

from shapezoo.geometry import read_table
from shapezoo.models import list_pretrained


def test_the_demo_cut_short(shapezoo, tmp_path):
    printed = shapezoo("demo", "--out", tmp_path, "--trainer.max_epochs=4")
    assert float(re.search(r"varigrad +test accuracy ([\d.]+)%", printed)[1]) >= 95
    predictions = read_table(tmp_path / "predictions.csv").text("prediction")
    assert sum(prediction == str(digit) for digit, prediction in enumerate(predictions)) >= 9
    assert "data:image/png" in (tmp_path / "report.html").read_text()
    gallery = (tmp_path / "gallery.html").read_text()
    assert all(name in gallery for name in list_pretrained())
    assert gallery.count("data:image/png") == len({name.partition(".")[2] for name in list_pretrained()})


def test_list(shapezoo):
    assert re.search(r"varigrad\.digits +the digit, from its outline; test accuracy 9", shapezoo("list"))
    assert "**Licence.**" in shapezoo("list", "svarm.coca")
