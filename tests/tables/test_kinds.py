import bz2
import gzip
import io
import lzma
import pickle
import random

import pandas as pd
import pytest

from tests.tables.studies import STEPS, study_of
from veilband.errors import DataError
from veilband.sources.kinds import file_kind
from veilband.sources.tables.codes import table_codes

RDS = b"X\n\0\0\0\3\0\4\3\1\0\3\5\0\0\0\0\5UTF-8"


def written(write):
    write(pd.DataFrame({"steps": [1, 2]}), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (RDS, "an R data file"),
        (gzip.compress(RDS), "an R data file"),
        (gzip.compress(b"RDX3\n" + RDS), "an R data file"),
        *((module.compress(b"steps\n1\n"), "a compressed file") for module in (gzip, bz2, lzma)),
        (written(pd.DataFrame.to_stata), "a Stata file"),
        (written(lambda frame, file: frame.to_stata(file, version=118)), "a Stata file"),
        (written(pd.DataFrame.to_feather), "a Feather file"),
        (pickle.dumps([1]), "a Python data file"),
        (b"$FL2@(#) IBM SPSS", "an SPSS file"),
        (b"HEADER RECORD*******LIBRARY HEADER RECORD!!!!!!!", "a SAS file"),
        (b"%PDF-1.7\n", "a PDF document"),
        (random.Random(1).randbytes(500), "not UTF-8 or UTF-16 text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_of_another_kind_is_named_without_its_bytes(tmp_path, content, kind):
    (tmp_path / "cohort").write_bytes(content)
    with pytest.raises(DataError, match=f"cohort is {kind}") as refusal:
        table_codes(study_of(STEPS), tmp_path / "cohort")
    assert "\\" not in str(refusal.value) and str(refusal.value).isascii()


@pytest.mark.parametrize("text", ["X\n1\n", "PAR1,steps\n", "RDX2,steps\n", "BZh1,steps\n", ""])
def test_text_is_of_no_other_kind(text):
    assert file_kind(text.encode()) is None and file_kind(text.encode("utf-16")) is None
