from tests.bench import tables


def test_a_run_of_some_rows_keeps_the_others():
    page = tables.PAGE.read_text(encoding="utf-8")
    first = [tables.at_most("a", 3, "b", 1, 2), tables.faster("c", 0.002, "d", 1, 50)]
    page = tables.with_rows(page, "targets", first, keeps_others=False)
    page = tables.with_rows(page, "targets", [tables.at_most("a", 1, "b", 1, 2)], keeps_others=True)
    assert page.partition("<!-- measured: targets -->\n")[2].partition("<!-- end -->")[0].splitlines()[
        2:
    ] == [
        "| a | 1 s | b | 1 s | 1.00x | at most 2x: met |",
        "| c | 2 ms | d | 1 s | 500.0x as fast | at least 50x: met |",
    ]
