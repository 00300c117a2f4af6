from heldout.phrases import format_name_list, format_score


def test_a_large_score_has_no_exponent():
    assert list(map(format_score, (0.91234, 12.345, -12345.6))) == ["0.912", "12.3", "-12346"]


def test_a_long_list_of_names_is_truncated():
    assert format_name_list("ab") == "`a`, `b`"
    assert format_name_list("abcdefghijkl").endswith("`j` and 2 more")
