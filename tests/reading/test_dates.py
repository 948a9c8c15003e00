from datetime import datetime

import pytest

TIMES = [datetime(2024, 3, 13, 14, 30), datetime(2023, 11, 2, 0, 5), datetime(2024, 5, 1, 9, 0)]


@pytest.fixture
def ranges(con, tmp_path):
    def run(content):
        (tmp_path / "t.csv").write_text(content)
        return con.execute("SELECT column_type, earliest, latest FROM profile(?)", [str(tmp_path / "t.csv")]).fetchall()

    return run


@pytest.mark.parametrize("day", ["%m/%d/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%Y/%m/%d"])
@pytest.mark.parametrize("time", ["", " %H:%M", " %H:%M:%S", " %I:%M %p"])
def test_a_spelling(ranges, day, time):
    cells = [f"{each:{day}{time}}" for each in TIMES]
    content = f"at;n\n{cells[0].lstrip('0')};1\n{cells[1].upper()};2\n{cells[2].lower()};3\n"
    with_times = ("TIMESTAMP", "2023-11-02 00:05:00", "2024-05-01 09:00:00")
    assert ranges(content)[0] == (with_times if time else ("DATE", "2023-11-02", "2024-05-01"))


def test_each_column_has_its_own_spelling_and_one_may_settle_the_order_of_another(ranges):
    assert ranges("a,b,c\n2024-01-02,3/13/2024 8:00,01/02/2024\n2024-01-03,3/14/2024,NA\n") == [
        ("DATE", "2024-01-02", "2024-01-03"),
        ("TIMESTAMP", "2024-03-13 08:00:00", "2024-03-14 00:00:00"),
        ("DATE", "2024-01-02", "2024-01-02"),
    ]


def test_one_date_in_the_middle_settles_the_order(ranges):
    rows = "01/02/2024,1\n" * 500
    assert ranges(f"day,n\n{rows}01/13/2024,1\n{rows}")[0] == ("DATE", "2024-01-02", "2024-01-13")


@pytest.mark.parametrize("cell", ["01/02/2024", "1/2/2024 2:30 PM", "15/01/24"])
def test_sql_does_not_guess_the_order(ranges, cell):
    assert ranges(f"day,n\n{cell},1\n")[0] == ("VARCHAR (dates in an unknown order)", None, None)


@pytest.mark.parametrize("cell", ["02/30/2024", "13/03/2024", "soon"])
def test_one_cell_that_does_not_fit_keeps_the_column_text(ranges, cell):
    assert ranges(f"day,n\n03/13/2024,1\n{cell},2\n03/14/2024,4\n")[0] == ("VARCHAR", None, None)
