import json
import re
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers import run, shared
from tests.tables.studies import GENDER, PULSE, STEPS, study_of
from veilband import Study
from veilband.errors import DataError
from veilband.sources.tables import sheet, workbook
from veilband.sources.tables.codes import iter_codes, table_codes
from veilband.sources.tables.counts import count_table

STUDY = study_of(STEPS, GENDER, PULSE)
CLEAN = "id,steps,gender,Resting HR\n1,8200,female,61.5\n2,12000,male,\n3,,,\n4,640,female,70.25\n"
CODES = [[1, 2, 3, 0], [0, 1, 2, 0], [1, 3, 3, 2]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
ROWS = [
    ["id", "steps", "gender", "Resting HR"],
    [1, 8200, "female", 61.5],
    [2, 12000, "male", None],
    [3, None, None, None],
    [4, 640, "female", 70.25],
]

RESAVED = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + re.sub(r"(?m)^(\w+),(.*)", r"\2,\1", CLEAN),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "old mac lines": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "thousands points": GERMAN.replace("8200", "8.200").replace("12000", "12.000"),
    "thousands commas": CLEAN.replace("8200", '"8,200"').replace("12000", '"12,000"'),
    "thousands spaces": GERMAN.replace("8200", "8\u00a0200"),
    "sep line": "sep=;\n" + GERMAN,
    "title": "Steps, gender and more; 2027\n\n" + CLEAN,
    "padded title": "Steps,,,\n,,,\n" + CLEAN,
    "letter case": CLEAN.upper(),
    "spaces": CLEAN.replace(",", " , "),
    "all quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "empty rows": CLEAN.replace("\n2", "\n\n  \n,,,\n2") + ",,,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "totals": CLEAN + "Total:,20840,,131.75\n\nMEAN,6946.7,n/a,65.9\n",
    "no value spelled out": CLEAN.replace("3,,,", "3,NA,n/a,NaN").replace("male,\n", "male,#N/A\n"),
}


def saved(folder, content):
    path = folder / "cohort.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def codes(table, study=STUDY):
    return [column.tolist() for column in table_codes(study, table)]


def book(folder, edit=None, **sheets):
    made = openpyxl.Workbook()
    for name, rows in sheets.items():
        last = made.create_sheet(name)
        for row in rows:
            last.append(row)
    if edit:
        edit(last)
    made.save(folder / "cohort.xlsx")
    return folder / "cohort.xlsx"


@pytest.mark.parametrize("form", RESAVED)
def test_a_resaved_file_gives_the_same_codes(tmp_path, form):
    assert codes(saved(tmp_path, RESAVED[form])) == CODES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            "Title\n" + CLEAN.replace("12000,male", "12000,mal"),
            r"row 2 \(line 4\), column 'gender': 'mal' fits no .* 'female', 'male'",
        ),
        (CLEAN.replace("61.5", "#DIV/0!"), r"row 1 \(line 2\), column 'Resting HR'.*finite number"),
        (CLEAN.replace("640", "1_000"), "'1_000' fits no"),
        (CLEAN.replace("640", "-nan"), "'-nan' fits no"),
        (CLEAN.replace("61.5", "61,5"), "line 2: the header has 4 cells but this row has 5"),
        (CLEAN.replace("8200", "8.200"), r"'8.200' may mean 8.2 or 8200"),
        (GERMAN.replace("8200", "8,200"), r"'8,200' may mean 8.2 or 8200"),
        (GERMAN.replace("70,25", "70.25"), "line 5.*does not go with the decimal comma"),
        (CLEAN + "Sum,20840,male,131.75\n", "line 6: 'Sum' looks like a total"),
        (CLEAN + "Exported on Monday,,,\n", "line 6: .* looks like a total or a note"),
        (CLEAN + CLEAN, "line 6.*'steps' fits no"),
        (CLEAN.replace("gender", "sex"), "no column 'gender'"),
        (b"PAR1 and no more", "cannot be read as Parquet"),
        (b"PK\x03\x04 and no more", "cannot be read as a workbook"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_what_cannot_be_read_for_certain_is_refused(tmp_path, content, message):
    with pytest.raises(DataError, match=f"cohort.csv.*{message}"):
        codes(saved(tmp_path, content))


def test_three_decimals_are_decimals_unless_thousands_are_as_likely(tmp_path):
    pulse = study_of(PULSE)
    assert codes(saved(tmp_path, "id,Resting HR\n1,61.199\n2,70\n"), pulse) == [[0, 1]]
    with pytest.raises(DataError, match="may mean"):
        codes(saved(tmp_path, "id;Resting HR\n1;61.199\n2;70\n"), pulse)
    assert codes(saved(tmp_path, "id;Resting HR\n1;75.199\n2;70\n"), pulse) == [[2, 1]]


def test_whole_number_categories_survive_decimal_commas(tmp_path):
    study = study_of({"name": "smokes", "categories": [0, 1]})
    assert codes(saved(tmp_path, "id;smokes\n1;1,0\n2;0,0\n3;\n"), study) == [[1, 0, 2]]


def test_a_header_alone_is_an_empty_table(tmp_path):
    assert codes(saved(tmp_path, CLEAN.splitlines()[0])) == [[], [], []]


@pytest.mark.parametrize("name", ["absent.csv", ""])
def test_a_path_that_is_no_file(tmp_path, name):
    with pytest.raises(DataError, match="Give the path of a CSV"):
        codes(tmp_path / name)


@pytest.mark.parametrize("seed", range(6))
def test_blocks_of_a_long_file_agree_with_its_rows(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(sheet, "CHUNK_ROWS", 7)
    monkeypatch.setattr(sheet, "BATCH_CELLS", 60)
    random = np.random.default_rng(seed)
    oddities = ["\n", ",,,\n", '" ", ,,\n', '"a\n\nb",1,male,1\n', "5'10\",1,male,1\n", '9, "1",male,1,\n']
    lines, expected = [CLEAN.splitlines(keepends=True)[0]], []
    for _ in range(700):
        if random.random() < 0.03:
            lines.append(oddities[random.integers(6)])
            expected += [[0, 1, 0]] if "male" in lines[-1] else []
        row = random.integers(4)
        lines.append(CLEAN.splitlines(keepends=True)[1 + row])
        expected.append([column[row] for column in CODES])
    text = "".join(lines)
    assert np.transpose(codes(saved(tmp_path, text))).tolist() == expected
    place = rf"row {len(expected) + 41} \(line {text.count(chr(10)) + 41}\)"
    with pytest.raises(DataError, match=place):
        codes(saved(tmp_path, text + "7,1,male,1\n" * 40 + "8,1,x,1\n" + "9,1,male,1\n" * 40))


def test_files_stream_and_report_progress(tmp_path, monkeypatch):
    monkeypatch.setattr(sheet, "CHUNK_ROWS", 7)
    monkeypatch.setattr(sheet, "BATCH_CELLS", 200)
    path, seen = saved(tmp_path, CLEAN + "5,1,male,1\n" * 999), []
    sizes = [len(batch[0]) for batch in iter_codes(STUDY, path, lambda *step: seen.append(step))]
    assert sum(sizes) == 1003
    assert max(sizes) < 300
    assert seen[-1] == (path.stat().st_size,) * 2


def test_parquet(tmp_path):
    table = pa.table({name.upper(): values for name, *values in zip(*ROWS, strict=True)})
    pq.write_table(table, tmp_path / "cohort", row_group_size=3)
    assert codes(tmp_path / "cohort") == CODES
    pq.write_table(table.slice(0, 0), tmp_path / "cohort")
    assert codes(tmp_path / "cohort") == [[], [], []]


def test_a_workbook_with_notes_a_title_a_margin_and_numbers_as_text(tmp_path):
    rows = [
        [None, *row] for row in [[], ["Cohort"], *ROWS[:2], [], *ROWS[2:4], [4, "640", " Female", "70,25"]]
    ]
    assert codes(book(tmp_path, notes=[["steps"], ["are daily"]], data=[*rows, [None, "Total", 9]])) == CODES


def test_merged_cells_hold_their_value_in_every_row(tmp_path):
    path = book(tmp_path, lambda sheet: sheet.merge_cells("C3:C4"), data=ROWS)
    assert codes(path)[1] == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([5, "#DIV/0!"], r"row 5 \(line 6\), column 'steps': '#DIV/0!'"),
        ([5, "=B2+1"], "column 'steps': 'a formula without a result"),
        ([5, True], "True fits no"),
        (["Total", 20840, "male"], "looks like a total"),
    ],
)
def test_a_workbook_cell_never_turns_into_missing(tmp_path, row, message):
    with pytest.raises(DataError, match=f"sheet 'data'.*{message}"):
        codes(book(tmp_path, data=[*ROWS, row]))


def repacked(path, change):
    """Rewrite each part of a workbook as `change(name, content)` gives it."""
    with zipfile.ZipFile(path) as archive:
        parts = [change(name, archive.read(name)) for name in archive.namelist()]
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts:
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("saved_by", ["XlsxWriter", "openpyxl", "a spreadsheet"])
def test_a_formula_counts_only_once_it_was_calculated(tmp_path, saved_by):
    def change(name, content):
        if saved_by != "openpyxl":
            content = re.sub(rb"</f><v ?(/>|></v>)", b"</f><v>0</v>", content)
        if saved_by == "a spreadsheet":
            content = content.replace(b'fullCalcOnLoad="1"', b"")
        # As after a chart sheet, the file's number is not the tab's.
        return name.replace("sheet2", "sheet7"), content.replace(b"sheet2.xml", b"sheet7.xml")

    path = repacked(book(tmp_path, data=[*ROWS, [5, "=B2-B2"]]), change)
    if saved_by == "a spreadsheet":
        assert codes(path)[0] == [*CODES[0], 0]
    else:
        with pytest.raises(DataError, match=r"line 6\), column 'steps': 'a formula without a result"):
            codes(path)


def test_a_zip_that_is_no_workbook_is_named(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "cohort.zip", "w") as archive:
        archive.writestr("cohort.csv", CLEAN)
    with pytest.raises(DataError, match="is a zip archive"):
        codes(path)
    content = bytearray(path.read_bytes())
    content[6] = content[content.index(b"PK\1\2") + 8] = 1
    path.write_bytes(content)
    with pytest.raises(DataError, match="is a zip with a password"):
        codes(path)


def test_the_question_row_of_a_qualtrics_workbook_is_no_wearer(tmp_path):
    questions = ["Response ID", "How many steps?", "Your gender?", "Your pulse?"]
    assert codes(book(tmp_path, data=[["ResponseId", *ROWS[0][1:]], questions, *ROWS[1:]])) == CODES


@pytest.mark.parametrize("case", ["qualtrics-three-header-rows", "dot-for-missing"])
def test_tables_as_other_programs_write_them(case):
    folder = shared(f"tables/{case}")
    printed = run("preview", folder / "study.toml", folder / "table.csv", "--format", "json").stdout
    assert json.loads(printed) == json.loads((folder / "expected.json").read_text())


def test_two_sheets_that_fit_are_refused_until_one_is_hidden(tmp_path):
    with pytest.raises(DataError, match="sheets 'march', 'april'"):
        codes(book(tmp_path, march=ROWS, april=ROWS[:2]))
    path = book(tmp_path, lambda sheet: setattr(sheet, "sheet_state", "hidden"), march=ROWS, april=ROWS[:2])
    assert codes(path) == CODES


def test_a_workbook_that_unpacks_too_far_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "LARGEST_UNPACKED", 10**5)
    path = book(tmp_path, data=ROWS)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(10**5))
    with pytest.raises(DataError, match="unpacks to over"):
        codes(path)


@pytest.mark.parametrize("kind", ["xlsx", "parquet"])
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path, kind):
    path = book(tmp_path, data=ROWS)
    if kind == "parquet":
        pq.write_table(pa.table({name: values for name, *values in zip(*ROWS, strict=True)}), path)
    content, refused = path.read_bytes(), 0
    for at in range(4, len(content), 23):
        path.write_bytes(content[:at] + b"\xff" + content[at + 1 :])
        try:
            codes(path)
        except DataError:
            refused += 1
    assert refused


def test_real_days_count_as_pandas_counts_them(tmp_path):
    study_file, data = shared("studies/lifesnaps.toml"), shared("data/lifesnaps_daily.csv")
    study = Study.load(study_file)
    frame = pd.read_csv(data, usecols=[attribute.column for attribute in study.attributes])
    expected = [
        np.bincount([each.code(value) for value in frame[each.column]], minlength=each.size).tolist()
        for each in study.attributes
    ]
    printed = json.loads(run("preview", study_file, data, "--format", "json").stdout)["counts"]
    assert [row["count"] for row in printed] == [count for counts in expected for count in counts]
    assert printed[0] == {"attribute": "steps", "category": "<5000", "count": (frame["steps"] < 5000).sum()}
    frame.assign(id=1).to_csv(tmp_path / "days.csv", sep=";", decimal=",", encoding="utf-16")
    for table in (frame, tmp_path / "days.csv"):
        assert count_table(study, table).attributes == expected


def test_a_preview_counts_the_groups_and_gives_the_mean_of_clipped_values(tmp_path):
    (tmp_path / "study.toml").write_text(
        'name = "trial"\nepsilon = 4\ngroups = [{name = "id", edges = [2]}]\n'
        'attributes = [{name = "steps", mean_range = [1000, 10000]}]'
    )
    printed = run("preview", tmp_path / "study.toml", saved(tmp_path, CLEAN), "--format", "csv").stdout
    *counts, mean = printed.splitlines()[1:]
    assert counts == ["steps,any value,3,", "steps,missing,1,", "id,<2,1,", "id,>=2,3,"]
    assert float(mean.removeprefix("steps,mean,3,")) == pytest.approx((8200 + 10_000 + 1000) / 3)


def test_dicts_and_csv_files_need_no_data_frame_library(tmp_path):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["pandas", "polars", "pyarrow", "python_calamine"]))
from veilband import Study, VeilbandError
from veilband.sources.tables.counts import count_table
study = Study.from_document({study_of(STEPS).to_document()!r})
for table in ({{"steps": [1, None]}}, *sys.argv[1:]):
    try:
        print(count_table(study, table).attributes[0])
    except VeilbandError as error:
        print(error)
"""
    files = [saved(tmp_path, CLEAN + "5,1,male,1\n" * 400), book(tmp_path, data=ROWS)]
    lines = subprocess.check_output([sys.executable, "-c", script, *files], text=True).splitlines()
    assert lines[:2] == ["[1, 0, 0, 1]", "[401, 1, 1, 1]"]
    assert "the extra 'tables'" in lines[2]
