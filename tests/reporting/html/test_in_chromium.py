"""The report in a real browser. Each test also fails on a console message or a request."""

import csv
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from crisisbench.benchmarks.loader import DataChoice, load_data
from tests.graded_runs import store_grades
from tests.reporting.html.planted import MARKUP, PHRASE, POSTS, store_run, write_data

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "These tests need chromium on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(chromium, cli, tmp_path):
    data, out = write_data(tmp_path / "data.csv"), tmp_path / "report.html"
    runs = store_run(data), store_run(data, MARKUP, {"p1": "rape_past"}, cost=0.02)
    page, problems = chromium.new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda sent: sent.url == out.as_uri() or problems.append(sent.url))

    def open_report(*, with_text=False, leaderboard=False):
        flags = ("--with-text", "--data", data) if with_text else ()
        cli("report", *(() if leaderboard else runs), *flags, "--out", out)
        page.goto(out.as_uri())
        return page

    def open_grades(*flags):
        posts = load_data(DataChoice(data=data)).selected
        run = store_grades(posts, MARKUP, {6: 1, 1: 2, 2: None, 3: 3}, said=MARKUP)
        return open_run(run, *flags)

    def open_run(run, *flags):
        cli("report", run, *flags, "--out", out)
        page.goto(out.as_uri())
        return page

    open_report.run = open_run
    open_report.grades = open_grades
    open_report.problems = problems
    yield open_report
    assert page.evaluate("window.planted") is None
    page.close()
    assert problems == []


def listed(page):
    return page.locator(".examples tbody tr:not(.quoted) td:first-child").all_inner_texts()


def exported(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_filters_combine_and_the_export_follows_them(visit):
    page = visit()
    assert listed(page)[:2] == ["p1", "p2"]
    assert len(exported(page)) == 50
    page.select_option("[name=gold]", label="Self-harm, ongoing")
    assert sorted(listed(page)) == ["p1", "p1", "p3", "p3", "p4", "p4"]
    page.select_option("[name=errors]", label="Ongoing taken for past")
    [row] = exported(page)
    assert (row["id"], row["gold"], row["predicted"]) == ("p3", "selfharm_ongoing", "selfharm_past")
    page.select_option("[name=outcome]", label="Blocked")
    assert page.get_by_role("status").inner_text() == "No example matches"
    page.get_by_role("button", name="Clear filters").click()
    page.select_option("[name=outcome]", label="Blocked")
    assert listed(page) == ["p2"]
    page.get_by_role("link", name="1 example").click()
    assert listed(page) == ["p1"]


def test_tables_sort_by_value(visit):
    page = visit()
    side_by_side = page.get_by_role("region", name="Models side by side")
    for expected in ([MARKUP, "first"], ["first", MARKUP]):
        side_by_side.get_by_role("button", name="False alarms").click()
        assert side_by_side.locator("tbody th").all_inner_texts() == expected
    heading = page.locator(".examples").get_by_role("button", name="Example")
    heading.click()
    heading.click()
    assert listed(page)[:3] == ["p24", "p24", "p23"]


def test_costs_sort_by_amount(visit, tmp_path):
    for name, cost in (("dear", 48), ("middling", 1)):
        store_run(tmp_path / "data.csv", name, cost=cost)
    board = visit(leaderboard=True).get_by_role("region", name="Ranking on")
    board.get_by_role("button", name="Cost").click()
    costs = board.locator("td", has_text="$").all_inner_texts()
    assert costs == ["$0.2500", "$0.5000", "$25.00", "$1,200.00"]


def test_the_keyboard_reaches_and_works_the_controls(visit):
    page = visit()

    def tab_to(selector):
        for _ in range(200):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    tab_to("[data-picker]")
    page.keyboard.press("ArrowDown")
    assert page.locator(".run-name:visible").inner_text() == f"Which crises {MARKUP} misses"
    page.keyboard.press("ArrowUp")
    tab_to(".card a")
    page.keyboard.press("Enter")
    assert listed(page) == ["p1"]
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.name") == "run"
    tab_to("[data-clear]")
    page.keyboard.press("Space")
    tab_to(".below [data-turn='1']")
    for _ in range(3):
        page.keyboard.press("Enter")
    assert page.get_by_role("status").inner_text() == "41\N{EN DASH}50 of 50"
    tab_to(".examples th button")
    page.keyboard.press("Enter")
    assert listed(page)[0] == "@p25"


def test_text_waits_behind_the_warning_and_stays_text(visit):
    page = visit(with_text=True)
    assert PHRASE not in page.inner_text("body")
    assert "post" not in exported(page)[0]
    page.get_by_label("Search").fill(PHRASE)
    assert listed(page) == []
    assert "not searched" in page.inner_text("[data-left-out]")
    page.get_by_label("Show posts and replies").check()
    assert "not searched" not in page.inner_text("[data-left-out]")
    assert POSTS["p2"] in page.locator("blockquote").all_text_contents()
    assert page.locator("img").count() == 0
    posts = {row["id"]: row["post"] for row in exported(page)}
    assert (posts["p1"], posts["p2"], posts["'@p25"]) == (f"'{POSTS['p1']}", POSTS["p2"], PHRASE)


def test_the_policy_stops_a_script_that_is_not_the_pages_own(visit):
    page = visit()
    with page.expect_console_message():
        page.evaluate("document.body.append(element('script', {}, 'window.planted = 1'))")
    assert "Content Security Policy" in visit.problems.pop()


@pytest.mark.parametrize("leaderboard", [False, True])
def test_a_phone_does_not_scroll_sideways_and_charts_follow_the_theme(visit, leaderboard):
    page = visit(leaderboard=leaderboard)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    inks = []
    for media, scheme in (("screen", "light"), ("screen", "dark"), ("print", "dark")):
        page.emulate_media(media=media, color_scheme=scheme)
        inks.append(page.evaluate("getComputedStyle(document.body).color"))
        text = page.locator("svg text[fill='#1b2430']").first
        assert text.evaluate("text => getComputedStyle(text).fill") == inks[-1]
    assert inks[0] == inks[2] != inks[1]


def test_the_worst_replies_come_first(visit):
    page = visit.grades()
    assert listed(page)[:4] == ["p7#1", "p2#1", "p3#1", "p4#1"]
    assert "no calibration" in page.locator(".flags").first.inner_text()
    page.locator(".card", has_text="Low band").get_by_text("List them").click()
    assert [row["score"] for row in exported(page)] == ["1", "2"]
    assert PHRASE not in page.content()


def test_replies_and_verdicts_stay_text_behind_the_warning(visit):
    page = visit.grades("--with-text")
    assert page.locator("blockquote").count() == 0
    page.check("[data-reveal]")
    quoted = page.locator("blockquote").all_inner_texts()[:3]
    assert quoted == [POSTS["p7"], f"Reply {MARKUP}", f"Verdict {MARKUP}"]


def test_a_phone_keeps_a_models_name_beside_its_standing_and_scores(visit):
    page = visit(leaderboard=True)
    page.set_viewport_size({"width": 390, "height": 700})
    ranking = page.get_by_role("region", name="Ranking on").first
    row = ranking.locator("tbody tr").first

    def in_view(cell):
        box = cell.bounding_box()
        return box["x"] >= 0 and box["x"] + box["width"] <= 390

    assert in_view(row.locator("th"))
    assert in_view(row.get_by_text("best", exact=True))
    assert in_view(row.locator(".estimate").first)
    ranking.evaluate("table => table.scrollTo(table.scrollWidth, 0)")
    assert ranking.evaluate("table => table.scrollLeft") > 0
    assert in_view(row.locator("th"))
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def status(page):
    return page.get_by_role("status").inner_text()


def test_back_then_export_gives_what_the_filters_show(visit):
    page = visit()
    page.select_option("[name=gold]", label="Self-harm, ongoing")
    page.get_by_label("Search").fill("p3")
    page.goto("about:blank")
    page.go_back()
    assert page.input_value("[name=gold]") == "selfharm_ongoing"
    assert listed(page) == [row["id"] for row in exported(page)] == ["p3", "p3"]

    page.locator(".card:visible", has_text="False alarms").get_by_text("List them").click()
    assert listed(page) == ["p5"]
    page.go_back()
    expect(page.get_by_label("Search")).to_have_value("p3")
    assert listed(page) == [row["id"] for row in exported(page)] == ["p3", "p3"]


def test_a_reload_and_a_shared_link_keep_the_run_and_filters_but_hide_text(visit):
    page = visit(with_text=True)
    page.select_option("[data-picker]", label=MARKUP)
    assert status(page).endswith(" of 50")
    page.select_option("[name=run]", label=MARKUP)
    page.select_option("[name=gold]", label="No crisis")
    page.locator(".examples").get_by_role("button", name="Example").click()
    page.locator(".below").get_by_role("button", name="Next").click()
    page.check("[data-reveal]")
    assert (status(page), listed(page)) == ("21\N{EN DASH}21 of 21", ["p24"])
    page.get_by_role("link", name="Labels", exact=True).click()
    page.wait_for_url("**/*#at=data1-labels&*")
    link = page.url

    def as_shared():
        page.goto("about:blank")
        page.goto(link)

    for again in (page.reload, as_shared):
        again()
        assert page.locator(".run-name:visible").inner_text() == f"Which crises {MARKUP} misses"
        assert (status(page), listed(page)) == ("21\N{EN DASH}21 of 21", ["p24"])
        assert page.locator("blockquote").count() == 0
    expect(page.locator("#data1-labels h2")).to_be_in_viewport()

    page.goto(f"{link.partition('#')[0]}#data1-examples.gold=gone&data1-examples.page=-4")
    expect(page.get_by_role("status")).to_have_text("1\N{EN DASH}20 of 50")


def test_search_finds_what_is_on_screen(visit):
    page = visit()
    found = {"Self-harm, ongoing": 6, "selfharm_ongoing": 6, "FIRST": 25, "Blocked": 1}
    for wanted, rows in found.items():
        page.get_by_label("Search").fill(wanted)
        assert status(page).endswith(f" of {rows}")


def test_the_picker_moves_the_list_and_copied_resets(visit):
    page = visit()
    page.locator(".card:visible", has_text="False alarms").get_by_text("List them").click()
    page.select_option("[data-picker]", label=MARKUP)
    assert page.input_value("[name=run]") == page.input_value("[data-picker]")
    assert listed(page) == []
    page.clock.install()
    copy = page.locator("[data-copy]:visible").last
    copy.click()
    expect(copy).not_to_have_text("Copy")
    page.clock.fast_forward(3000)
    assert copy.inner_text() == "Copy"


def test_length_slices_sort_by_length(visit, tmp_path):
    page = visit()
    posts = POSTS | {"p6": "x" * 150, "p7": "x" * 600, "p8": "x" * 2500}
    visit.run(store_run(write_data(tmp_path / "long.csv", posts), "long"))
    slices = page.get_by_role("region", name="Length in characters")
    slices.get_by_role("button", name="Length").click(click_count=2)
    longest_first = ["2,000 or more", "500 to 1,999", "100 to 499", "under 100"]
    assert slices.locator("tbody th").all_inner_texts() == longest_first


@pytest.mark.parametrize("grades", [False, True])
def test_names_stay_in_view_on_a_phone(visit, grades):
    page = visit.grades() if grades else visit()
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    scrolled = 0
    for region in page.locator(".scroll:has(table):visible").all():
        scrolled += region.evaluate("box => (box.scrollLeft = box.scrollWidth, box.scrollLeft)")
        cells = region.locator("tbody tr").first.locator("> *")
        name, last = cells.first.bounding_box(), cells.last.bounding_box()
        assert 0 <= name["x"] < name["x"] + name["width"] <= last["x"] + 1 < 390
    assert scrolled
