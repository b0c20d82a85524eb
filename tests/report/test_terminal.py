"""What the terminal shows while a batch runs, and after it."""

import io

import pytest
from rich.console import Console

from tests.report.samples import failure, outcome
from xeforge.report import terminal
from xeforge.report.live import Board


def screen(is_terminal):
    return Console(file=io.StringIO(), force_terminal=is_terminal, color_system=None, width=110)


def test_the_time_left_follows_the_kernels_that_were_really_ported():
    now = [0.0]
    board = Board(6, ["probe", "fusion"], lambda: now[0])
    board.finish("a", sets_pace=False)
    board.begin("b", "probe")
    assert board.seconds_left() is None
    now[0] = 30
    board.finish("b", sets_pace=True)
    board.begin("[red]c", "fusion")
    now[0] = 40
    assert board.seconds_left() == pytest.approx(4 * 30 - 10)
    out = screen(True)
    out.print(board)
    assert all(each in out.file.getvalue() for each in ("[red]c", "fusion", "2 of 6 done", "about 1:50 left"))


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_summary_gives_means_and_failures_and_a_table_on_a_terminal(is_terminal):
    out = screen(is_terminal)
    rows = [outcome("[bold]a", 2.0).row, outcome("b", 8.0).row, failure("c", "bad \x1b[2J[/x] :smile:").row]
    terminal.show_summary(rows, out)
    text = out.file.getvalue()
    assert "measured over the inputs: 4.00x" in text
    assert "failed c: bad  [2J[/x] :smile:" in text
    assert ("[bold]a" in text) == is_terminal
