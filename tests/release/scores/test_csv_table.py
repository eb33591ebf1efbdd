from pathlib import Path

import pytest

from rlrun.errors import UsageError
from rlrun.release.scores.csv_record import read_scores
from rlrun.release.scores.csv_table import read_table

FILE = Path("scores.csv")
CLEAN = "case,seed,score\nsac é,0,1200.5\nsac é,1,-3.125\n"


def scores(content):
    FILE.write_bytes(content if isinstance(content, bytes) else content.encode())
    return {name: [(t.seed, t.score) for t in case.trials] for name, case in read_scores(FILE).cases.items()}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        b"Not in Windows-1252: \x81\n" + CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Scores of v0.4, by case; final\n,,\n\n" + CLEAN.replace("\n", "\n\n") + ",,\n",
        " Score ,CASE,Note,Seed\n1.2005e3, sac\u00a0é ,,0.0\n\u22123.125,sac e\u0301,late,1",
        'case,seed,score\n"sac é",0,"1,200.5"\nsac é,1,-3.125\n',
        'case,seed,score\nsac é,0,"1200,5"\nsac é,1,"-3,125"\n',
        "case;seed;score\nsac é;0;1.200,5\ncase;seed;score\nsac é;1;-3,125\n",
        "case;seed;score\nsac é;0;1 200,5\nsac é;1;-3,125\n",
    ],
)
def test_files_as_people_save_them_read_as_the_clean_one(content):
    assert scores(content) == {"sac é": [(0, 1200.5), (1, -3.125)]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["€", "ÀÉÎ", "Größe", "ñ\u2013ñ"])
def test_one_short_name_is_enough_to_tell_the_encoding(name, encoding):
    assert scores(f"case,seed,score\n{name},0,1\n".encode(encoding)) == {name: [(0, 1)]}


@pytest.mark.parametrize("mark", ".,")
def test_three_decimals_in_every_row_are_not_thousands(mark):
    assert scores(f"case;seed;score\na;0;99{mark}125\na;1;100{mark}250\n") == {"a": [(0, 99.125), (1, 100.25)]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "sac é,1,5\n", "line 4: 'sac é' already has the seed 1, on line 3"),
        (CLEAN + "\nb,0,NaN\n", "line 5: the score is NaN"),
        (CLEAN.encode("utf-16")[:-1], "is not a text file. Save it as CSV in UTF-8"),
        (CLEAN + "b,0,1e999\n", "line 4: the score is 1e999"),
        (CLEAN + "b,0\n", "line 4: the score is missing"),
        (CLEAN + "b,0,n/a\n", "line 4: the score 'n/a' is not a number"),
        (CLEAN + "b,0.5,1\n", "line 4: the seed '0.5' is not a whole number"),
        (CLEAN + "b,0,12,5\n", "line 4: 4 cells, but 3 columns. With decimal commas"),
        (CLEAN + "Total,1,1197\n", "line 4: 'Total' looks like a summary"),
        ('case,seed,score\na,0,"1,250"\n', "line 2: '1,250' could be 1250 or 1.25"),
        ("case;seed;score\na;0;950\na;1;1.250\n", "line 3: '1.250' could be 1.25 or 1250"),
        ("case,seed,score,seconds\na,0,1,-2\n", "line 2: the seconds, -2, are negative"),
        ("title\ncase,seed,scores\na,0,1\n", "line 2: there is no column 'score'. Did you mean 'scores'"),
        ("case,seed,score,Score\na,0,1,2\n", "line 1: two columns are named 'score'"),
        ("case,seed,score\n", "has 0 rows"),
        ("\n", "is empty"),
        (b"PK\x03\x04\x00\x00", "is not a text file"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(content, cause):
    with pytest.raises(UsageError, match=f"^scores.csv,? {cause}"):
        scores(content)


@pytest.mark.parametrize("content", ["100,2.5\n200,3.5\n", "100;2,5\r\n200;3,5\r\n"])
def test_a_table_may_have_no_header(content):
    FILE.write_text(content)
    table = read_table(FILE, header=False)
    assert [[table.number(row, column) for column in (0, -1)] for row in table] == [[100, 2.5], [200, 3.5]]
