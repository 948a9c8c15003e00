import random
import re
import unicodedata
from decimal import Decimal

import duckdb
import pytest

from tests.support import each, load, one

NUMBERS = {
    "45%": 0.45, "1.1 %": 0.011, "$1,234.50": 1234.5, "-$5": -5, "$-5": -5, "(1,200)": -1200, "($7.5)": -7.5, "−3": -3,
    " 12 ": 12, "1\u00a0234": 1234, "1'234.5": 1234.5, "12,34,567": 1234567, "5 €": 5, "+.5": 0.5, "7.": 7, "007": 7,
    "1e-3": 0.001, "£1E3": 1000, "-inf": float("-inf"), " -Infinity ": float("-inf"),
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


def by_grammar(text, decimal):
    """The same rules as a regular expression, with Python's own reading of the digits."""
    separators = ["," if decimal == "." else r"\.", "[ \u00a0]", "['’]"]
    grouped = "|".join(rf"[1-9]\d{{0,2}}(?:{each}\d{{3}})+|[1-9]\d?(?:{each}\d\d)+{each}\d{{3}}" for each in separators)
    digits = rf"(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+"
    pattern = rf"\s*([-+−(]?\s*[$€]?\s*|[$€]\s*[-+−(])({digits})([eE][-+]?\d+)?(\s*[%$€]?\)?)\s*"
    if not (match := re.fullmatch(pattern, text)):
        return None
    before, digits, exponent, after = match.groups("")
    if ("(" in before) != (")" in after) or ("%" in after and (exponent or re.search("[$€]", before))):
        return None
    size = float(re.sub(rf"[^\d{decimal}]", "", digits).replace(decimal, ".") + ("e-2" if "%" in after else exponent))
    return -size if re.search("[-−(]", before) else size


@pytest.mark.parametrize("decimal", [".", ","])
@pytest.mark.parametrize("as_enum", [False, True])
def test_random_pieces_are_read_by_the_grammar(con, decimal, as_enum):
    generator = random.Random(2)
    pieces = [*"1790,.,.-+−  $€%()eE'’\n\u00a0x", "12", "345", "000", ",678", ".901", " 234", "9007199254740993"]
    texts = sorted({"".join(generator.choices(pieces, k=generator.randrange(7))) for _ in range(60_000)})
    if as_enum:
        texts = texts[::20]
        load(con, "levels", text=texts)
        con.execute("CREATE TYPE spelled AS ENUM (FROM levels)")
    found = each(con, f"try_to_number(x{'::spelled' * as_enum}, '{decimal}')", x=texts)
    assert dict(zip(texts, found, strict=True)) == {text: by_grammar(text, decimal) for text in texts}


def test_very_long_numbers_are_rounded_once(con):
    halfway = "9007199254740993."
    texts = [halfway + "0" * 2000, halfway + "0" * 2000 + "1", "0." + "0" * 3000 + "7e3001", "1e999", "1e-99999999"]
    assert each(con, "to_number(x)", x=texts) == list(map(float, texts))


def test_every_currency_sign_of_unicode_is_known(con):
    signs = [each for each in map(chr, range(0x20000)) if unicodedata.category(each) == "Sc"]
    assert each(con, "to_number(x)", x=[f"{sign}5" for sign in signs]) == [5] * len(signs)
