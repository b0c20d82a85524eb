"""The page, the summary and the comparison, from stored records."""

import tracemalloc
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from tests.pipeline.samples import rows, write
from tests.pipeline.test_stored_formats import VERSION_1
from tests.report.samples import failure, outcome, run_folder
from xeforge import UsageError
from xeforge.pipeline.results import Step
from xeforge.pipeline.run_folder import open_folder
from xeforge.report import roofline, write_reports
from xeforge.report.comparing import compare
from xeforge.report.markdown import markdown_text
from xeforge.report.table import read_rows

MARKUP = """</title></style><b id="x" onclick='y'>[a](b) | `c` \\| *d* @e &amp; {{ 1 + 1 }}"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data if self.lasttag not in ("style", "script") else ""

    def classes(self):
        return [attributes["class"] for _, attributes in self.tags if "class" in attributes]


def page_of(path, *outcomes):
    return Page((run_folder(path, outcomes) / "report.html").read_text())


def test_other_peoples_words_add_no_markup_to_the_page(tmp_path):
    name = MARKUP.replace("/", "")
    plain = page_of(tmp_path / "a", outcome("k"), failure("z"))
    marked = page_of(tmp_path / "b", outcome(name, words=MARKUP), failure("z", MARKUP))
    assert [(tag, list(each)) for tag, each in marked.tags] == [(tag, list(each)) for tag, each in plain.tags]
    assert MARKUP in marked.text


def test_other_peoples_words_add_no_markup_to_the_summary():
    def rendered(words):
        text = markdown_text([outcome(words).row, failure(f"z{words}", f"{words}\n# x").row])
        return Page(MarkdownIt().enable(["table", "strikethrough"]).render(text))

    assert rendered(MARKUP).tags == rendered("plain").tags
    assert rendered(MARKUP).text.count(MARKUP) == 4


def test_the_page_links_only_to_itself(tmp_path):
    page = page_of(tmp_path, outcome("a"), outcome("b", evidence="estimated"), failure("c"))
    places = {each[key] for _, each in page.tags for key in ("href", "src") if key in each}
    assert places == {"data:,", "#kernel-0", "#kernel-1", "#kernel-2"}


def test_an_estimate_is_never_shown_as_a_measurement(tmp_path):
    page = page_of(tmp_path, outcome("k", 3.0, "estimated"))
    assert not [each for each in page.classes() if "measured" in each]
    assert page.text.count("3.00x") == page.text.count("~3.00x") > 0
    assert " ms" not in page.text
    assert "Not compiled for the target" in page.text


def test_a_rival_is_never_shown_as_verified(tmp_path):
    assert "not verified: some were only timed" in page_of(tmp_path, outcome("k")).text


def test_each_kind_of_evidence_has_a_mean_of_its_own():
    found = [outcome("a", 2.0).row, outcome("b", 8.0).row, outcome("c", 50.0, "estimated").row]
    text = markdown_text(found)
    assert "Geometric mean of 2, measured over the inputs: 4.00x" in text
    assert "Geometric mean of 1, estimated over the inputs: \\~50.0x" in text


def test_a_record_from_before_steps_were_kept_is_shown(tmp_path):
    write(tmp_path / "records" / "k.json", VERSION_1)
    with open_folder(tmp_path) as folder:
        write_reports(folder)
    text = Page((tmp_path / "report.html").read_text()).text
    assert all(part in text for part in ("One launch.", "output[0] is 1", "2.00x", "0.250 ms"))


def test_a_folder_with_no_result_has_a_page(tmp_path):
    assert "0 kernels" in page_of(tmp_path).text


def test_the_page_is_never_whole_in_memory(tmp_path):
    big = outcome("k")
    steps = (Step(big.stages[0].changes, "+" + "x" * 100_000),)
    big = replace(big, account=replace(big.account, steps=steps))
    run_folder(tmp_path, [replace(big, row=replace(big.row, kernel=f"k{n}")) for n in range(24)])
    tracemalloc.start()
    with open_folder(tmp_path) as folder:
        write_reports(folder)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "report.html").stat().st_size / 2


def test_a_timed_kernel_stands_at_its_rate_and_an_untimed_one_on_the_roof():
    timed, untimed = (roofline.move_of(0, outcome("k", 2.0, each)) for each in ("measured", "estimated"))
    (plot,) = roofline.rooflines([timed, untimed])
    assert (timed.after.intensity, timed.after.tflops) == (50_000, pytest.approx(200))
    assert plot.point(timed.roof, timed.after) == (plot.x(50_000), plot.y(200))
    assert plot.point(untimed.roof, untimed.after)[1] == plot.y(800)
    assert all(roofline.TOP <= y <= roofline.BOTTOM for _, y in plot.outline(timed.roof))


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        (outcome("=k", 2.0), outcome("=k", 1.8), "regression"),
        (outcome("=k", 2.0), outcome("=k", 1.95), None),
        (outcome("=k", 2.0), outcome("=k", 3.0), "improvement"),
        (outcome("=k"), failure("=k"), "regression"),
        (failure("=k"), outcome("=k"), "improvement"),
        (failure("=k"), failure("=k"), None),
        (outcome("=k", 2.0, "estimated"), outcome("=k", 1.0, "estimated"), "regression"),
        (outcome("=k", 9.0, "estimated"), outcome("=k", 1.1), "not compared"),
        (outcome("other"), outcome("=k"), "not compared"),
    ],
)
def test_a_run_is_compared_with_an_earlier_csv(tmp_path, old, new, kind):
    earlier = read_rows(run_folder(tmp_path, [old]) / "speedups.csv")
    assert {each.kind for each in compare([new.row], earlier, "old").differences} == {kind} - {None}


@pytest.mark.parametrize("text", ["kernel,b\n1,2\n", "", "Not Found"])
def test_a_csv_of_something_else_is_refused(tmp_path, text):
    with pytest.raises(UsageError, match="row 1"):
        read_rows(write(tmp_path / "other.csv", text))


def test_the_command_rewrites_the_reports_and_fails_on_a_regression(tmp_path, command):
    run_folder(tmp_path / "old", [outcome("a", 2.0), outcome("b", 2.0)])
    new = run_folder(tmp_path / "new", [outcome("a", 1.25), outcome("b", 2.0)])
    (new / "speedups.csv").unlink()
    status, output, _ = command("report new --against old")
    assert (status, list(rows(new))) == (1, ["a", "b"])
    for text in (output, (new / "summary.md").read_text(), (new / "report.html").read_text()):
        assert "from 0.500 to 0.800 ms" in text
    assert command("report old --against new")[0] == 0
    assert command("report missing")[0] == command("report new --against missing")[0] == 2
    assert not (tmp_path / "missing").exists()


@pytest.mark.parametrize(("count", "words"), [(1, "1 of these was not"), (2, "2 of these were not")])
def test_the_page_counts_what_was_not_timed(tmp_path, count, words):
    estimated = [outcome(f"e{number}", evidence="estimated") for number in range(count)]
    assert f"{words} timed." in page_of(tmp_path / "run", outcome("m"), *estimated).text
