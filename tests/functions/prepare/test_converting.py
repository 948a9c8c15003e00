import random
from decimal import Decimal

import duckdb
import pytest

from tests.support import each, one

NUMBERS = {
    "45%": 0.45, "1.1 %": 0.011, "$1,234.50": 1234.5, "-$5": -5, "$-5": -5, "(1,200)": -1200, "($7.5)": -7.5, "−3": -3,
    " 12 ": 12, "1\u00a0234": 1234, "1'234.5": 1234.5, "12,34,567": 1234567, "5 €": 5, "+.5": 0.5, "7.": 7, "007": 7,
    "1e-3": 0.001, "£1E3": 1000, "-inf": float("-inf"),
}  # fmt: skip
MISSING = ["", "  ", "NA", "n/a", "?", "-", "null", "NULL", "#N/A", "NaN", None]
OTHERS = [
    "abc",
    "1,5",
    "1,23",
    "0,123",
    "1234,567",
    "1.2.3",
    "(5",
    "5)",
    "1e3%",
    "$",
    "%",
    "1 2",
    "5 kg",
    "0x10",
    "--5",
    "١٢",
]


def test_numbers_as_people_type_them(con):
    assert each(con, "to_number(x)", x=[*NUMBERS, *MISSING]) == [*NUMBERS.values(), *[None] * len(MISSING)]


def test_other_text_is_shown_or_null(con):
    assert each(con, "try_to_number(x)", x=OTHERS) == [None] * len(OTHERS)
    for text in OTHERS:
        with pytest.raises(duckdb.InvalidInputException) as error:
            each(con, "to_number(x)", x=["1", "NA", text])
        assert f"to_number: '{text}' is not a number." in str(error.value)


def test_the_advice_on_a_decimal_comma_works(con):
    with pytest.raises(duckdb.InvalidInputException, match="pass decimal := ','"):
        each(con, "to_number(x)", x=["1.234,5 €"])
    assert each(con, "to_number(x, decimal := ',')", x=["1.234,5 €", "1,234", "1.234", "2,5%"]) == [
        1234.5,
        1.234,
        1234,
        0.025,
    ]


def test_a_number_stays_and_an_enum_is_text(con):
    assert one(con, "[to_number(1.5, ','), to_number(NULL), to_number('2%'::ENUM('2%'))]", "range(1)") == [
        1.5,
        None,
        0.02,
    ]


def test_what_python_formats_comes_back_exactly(con):
    generator = random.Random(0)
    numbers = [Decimal(generator.randrange(-(10**18), 10**18)).scaleb(-generator.randrange(20)) for _ in range(3000)]
    assert each(con, "to_number(x)", x=[f"${number:,f}" for number in numbers]) == list(map(float, numbers))
    assert each(con, "to_number(x)", x=[f"{number:,%}" for number in numbers]) == list(map(float, numbers))


@pytest.mark.parametrize("decimal", [".", ","])
def test_scrambled_text_is_null_or_has_its_own_digits(con, decimal):
    generator = random.Random(1)
    texts = ["".join(generator.choices("112300,.-+ $%()e'\n", k=generator.randrange(8))) for _ in range(20_000)]
    for text, number in zip(texts, each(con, f"try_to_number(x, '{decimal}')", x=texts), strict=True):
        if number is not None and "e" not in text:
            digits = "".join(filter(str.isdigit, text)).strip("0")
            assert f"{abs(number):.12f}".replace(".", "").strip("0") == digits, text
