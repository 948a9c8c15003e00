from tests.support import one


def test_a_day_has_its_name_in_its_own_place(con):
    days = """(VALUES (DATE '2024-01-06', 'de-by'), ('2024-01-06', 'DE'), ('2024-11-28', 'US'), ('2021-12-24', 'US'),
        (NULL, 'US'), ('2024-01-01', NULL), ('infinity', 'US')) t(day, place)"""
    expected = ["Epiphany", None, "Thanksgiving Day", "Christmas Day (observed)", None, None, None]
    assert one(con, "list(holiday(day, place))", days) == expected
    assert one(con, "holiday(TIMESTAMP '1969-12-25 23:00', 'US')", "range(1)") == "Christmas Day"
