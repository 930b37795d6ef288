import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shapezoo.geometry import InputError
from shapezoo.geometry.files import atomic_path, read_table, write_table

CLEAN = "file,label,age\né 1.ply,NA,1.5\nb.ply,007,\nc.ply,1e3,-1250.25\n"
GERMAN = CLEAN.replace(",", ";").replace(".5", ",5").replace("1250.25", "1.250,25")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        GERMAN,
        GERMAN.encode("cp1252"),
        "sep=;\n" + GERMAN.replace("\n", ";\r\n") + ";;;\n",
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " , ").replace("file", "FILE").replace("\n", "\n\n"),
        "Each file, and its label; by Zoë\nExported,today,noon\n\n" + CLEAN,
        "# " + CLEAN + "# the end\n",
        CLEAN.replace("c.ply", "file,label,age\nc.ply"),
        'A title\nfile   label  age\n"é 1.ply" NA 1.5\n  b.ply 007\nc.ply 1e3 -1250.25',
    ],
)
def test_as_people_save_it(save, content):
    table = read_table(save("labels.csv", content), expect=("file", "label"))
    assert table.text("file") == ["é 1.ply", "b.ply", "c.ply"]
    assert table.text(" Label") == ["NA", "007", "1e3"]
    np.testing.assert_array_equal(table.numbers("age"), [1.5, np.nan, -1250.25])
    assert len(table) == 3
    assert "AGE" in table


def test_lines_count_titles_blank_rows_and_breaks_within_cells(save):
    table = read_table(save("a.csv", 'Title\n\nName,Note\na,"one\ntwo"\n\nb,x\nc,y\n'))
    assert (table.columns, table.lines) == (["Name", "Note"], [4, 7, 8])


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@given(labels=st.lists(st.sampled_from(["aMüller", "a€", "é", "São", "µb", "chêne", "Ø"]), min_size=1))
def test_a_few_accents_are_enough(save, encoding, labels):
    text = "file,label\n" + "".join(f"a.ply,{label}\n" for label in labels)
    assert read_table(save("a.csv", text.encode(encoding))).text("label") == labels


def test_one_column_may_hold_blanks(save):
    assert read_table(save("a.csv", "file\nmy leaf.ply\n"), expect=["file"]).text("file") == ["my leaf.ply"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b\n1,2\n", r"no column is named 'v'.*'a', 'b'"),
        ("v,v\n1,2\n", "2 columns are named"),
        ("a,v\n1,2\n2,old\n", "line 3: 'old'"),
        ("a,v\n1,1_0\n", "line 2: '1_0'"),
        ("a,v\n1,inf\n", "line 2: 'inf'"),
        ("a\tv\n1\t1,234\n", "line 2: '1,234' is ambiguous"),
        ("a;v\n1,5;1.234\n", "line 2: '1.234' is ambiguous"),
        ("a,v\n1,2\n2,1,5\n", "line 3 has 3 cells"),
        ('a,v\n"1,2\n2,1\n', "line 2: a quotation mark"),
        ("\n \n", "empty"),
        (b"PK\x03\x04\0\0\x08\x81", "not a text table"),
    ],
)
def test_faults_are_named(save, content, cause):
    with pytest.raises(InputError, match=f"a.csv: .*{cause}"):
        read_table(save("a.csv", content), expect=["v"]).numbers("v")


@pytest.mark.parametrize("content", ["a;v\n1;1,234\n", "a\tv\n0,5\t1,234\n", "a,v\n1,1.234\n"])
def test_the_rest_of_the_table_settles_a_comma(save, content):
    assert read_table(save("a.csv", content)).numbers("v").tolist() == [1.234]


CELL = st.text("ab1 ,;\t\"'é.\n", min_size=1, max_size=6).filter(lambda cell: cell == cell.strip())


@given(rows=st.lists(st.tuples(CELL, CELL), min_size=1, max_size=5), separator=st.sampled_from(",;\t"))
def test_reads_whatever_the_csv_module_writes(save, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("file", "label"), *rows])
    table = read_table(save("a.csv", text.getvalue()), expect=("file", "label"))
    assert list(zip(table.text("file"), table.text("label"), strict=True)) == rows


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path, capsys):
    values = ["=1+1", "-a.ply", "@x", "+A1", "-1", -1e-9, np.float32(0.5), None, "é,\r=b"]
    expected = ["'=1+1", "'-a.ply", "'@x", "'+A1", "-1", "-1e-09", "0.5", "", "é,\n=b"]
    write_table(tmp_path / "a.csv", ({"=v": value} for value in values))
    write_table(None, ({"=v": value} for value in values))
    for text in ((tmp_path / "a.csv").read_text("utf-8"), capsys.readouterr().out):
        assert list(csv.reader(io.StringIO(text))) == [[cell] for cell in ["'=v", *expected]]


def test_text_is_quoted_where_a_spreadsheet_could_split_it(capsys):
    write_table(None, [{"a": "x;=1", "b": np.float64(0.1)}, {"a": "y\t=1", "b": 2}, {"a": "z", "b": None}])
    assert capsys.readouterr().out == 'a,b\n"x;=1",0.1\n"y\t=1",2\nz,\n'


def test_an_interrupted_write_leaves_the_earlier_file(tmp_path):
    def rows():
        yield {"a": 1}
        raise KeyboardInterrupt

    (tmp_path / "a.csv").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_table(tmp_path / "a.csv", rows())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
    with pytest.raises(InputError, match="cannot be written"):
        write_table(tmp_path / "a.csv" / "b.csv", [])


def test_atomic_path(tmp_path):
    with atomic_path(tmp_path / "a.nii.gz") as temporary:
        assert temporary.parent == tmp_path
        assert temporary.name.startswith(".")
        assert temporary.name.endswith(".nii.gz")
        temporary.write_text("new")
        assert not (tmp_path / "a.nii.gz").exists()
    (tmp_path / "plain").touch()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.nii.gz", "plain"]
    assert (tmp_path / "a.nii.gz").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_passiflora(real_data):
    table = read_table(real_data / "public" / "passiflora" / "0.harmonics_info.txt", expect=["species"])
    assert len(table) == 3217
    assert np.isfinite(table.numbers("d20")).all()


@given(
    rows=st.lists(
        st.tuples(*[st.text("a1'=+-@;, \t\"é", min_size=1, max_size=4)] * 2), min_size=1, max_size=4
    )
)
def test_what_we_write_is_inert_and_comes_back(save, rows):
    rows, path = [(f"{a}x", f"{b}x") for a, b in rows if " " not in (a[0], b[0])], save("a.csv", "")
    write_table(path, ({"file": a, "=b": b} for a, b in [("x", "x"), *rows]))
    cells = [cell for row in csv.reader(io.StringIO(path.read_text("utf-8"))) for cell in row]
    assert not any(cell.startswith(("=", "+", "-", "@", "\t")) for cell in cells)
    table = read_table(path, expect=["file"])
    assert list(zip(table.text("file"), table.text("=b"), strict=True))[1:] == rows


@pytest.mark.parametrize(
    ("end", "names"),
    [
        ("Total,3\n", "a b"),
        ("Mean:,1.5\nSD,0.7\n", "a b"),
        ("Max,3\n", "a b Max"),
        ("average,high\n", "a b average"),
        ("average,1\nc,2\naverage,3\n", "a b average c average"),
    ],
)
def test_a_summary_is_no_observation(save, end, names):
    assert read_table(save("a.csv", "name,v\na,1\nb,2\n" + end)).text("name") == names.split()


def test_an_accent_is_the_same_however_it_is_stored(save):
    table = read_table(save("a.csv", "espe\u0300ce,n\nche\u0302ne,1\nch\u00eane,2\n"))
    assert table.text("Esp\u00e8ce") == ["che\u0302ne"] * 2


def test_joined_files_have_a_byte_order_mark_each(save):
    assert read_table(save("a.csv", "v,w\n1,2\n".encode("utf-8-sig") * 2)).text("v") == ["1", "1"]


def test_a_workbook_is_named_as_that(save):
    with pytest.raises(InputError, match="save it as CSV"):
        read_table(save("a.XLSX", b"PK"))
