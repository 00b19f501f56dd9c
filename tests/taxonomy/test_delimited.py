import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lexjax._io.rows import find_header, make_table, read_rows, sniff_delimiter


@pytest.mark.parametrize(
    ("text", "delimiter"),
    [
        ("a,b\nc,d", ","),
        ("a, b\nc, d", ","),
        ("a|b\nc|d", "|"),
        ("a;1,5\nb;2,5", ";"),
        ("tea, green;a\ntea, black;b", ";"),
        ("a,b\tc\nd,e\tf", "\t"),
        ('"a;b",c\n"d;e",f', ","),
        ("Prices, in euros\nname;price\na;1\nb;2", ";"),
        ("sep=;\na,b;c", ";"),
        ("tea\ncoffee\nmilk, whole", None),
        ("", None),
    ],
)
def test_the_delimiter_is_found(text, delimiter):
    assert sniff_delimiter(text) == delimiter


def test_two_likely_delimiters_are_an_error():
    with pytest.raises(ValueError, match="Pass `delimiter`"):
        sniff_delimiter("a,b;c\nd,e;f")


def test_rows_keep_their_line_numbers_and_lose_their_padding():
    text = '\n a , "b,c" ,\n,,\n"two\nlines",""""\n"Best" sellers,5" nail\n'
    assert read_rows(text, ",") == [
        (2, ["a", "b,c"]),
        (4, ["two\nlines", '"']),
        (6, ['"Best" sellers', '5" nail']),
    ]


@given(
    st.lists(st.lists(st.text('a,;\t" \n').map("x{}x".format), min_size=1), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_is_read_back(rows, delimiter, quoting):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows(rows)
    assert [cells for _, cells in read_rows(file.getvalue(), delimiter)] == rows


@pytest.mark.parametrize("title", ["", "Sales\n", "Sales,,\nMay,2024\n\n"])
def test_a_title_and_a_repeated_header_are_left_out(title):
    rows = read_rows(f"{title}a,b,c\n1,2,3\na,b,c\n4,5\n", ",")
    table = make_table(rows, find_header(rows))
    assert table.header == ["a", "b", "c"]
    assert table.column(table.position("c")) == ["3", ""]
