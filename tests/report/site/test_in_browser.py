"""The site in Chromium, opened from disk."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.support.ui import WebDriverWait

from rlrun.report.site.pages import write_site
from tests.support.program import lacking
from tests.support.showcase import HOSTILE, showcase, write_clips

pytestmark = pytest.mark.xdist_group("chromium")

NAME = HOSTILE + "_long" * 12
FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    write_clips(folder / "runs", showcase(NAME))
    return write_site(showcase(NAME), folder / "out", folder / "runs")


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    browser, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    if not (browser and driver):
        lacking("Chromium and ChromeDriver are not installed (Debian: chromium chromium-driver)")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    private = [f"user-data-dir={tmp_path_factory.mktemp('profile')}", "host-resolver-rules=MAP * ~NOTFOUND"]
    for flag in [*FLAGS.split(), *private, *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session


@pytest.fixture(params=[1280, 360], ids=["wide", "narrow"])
def page(chromium, site, request):
    screen = {"width": request.param, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    chromium.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    chromium.get(site.as_uri())
    yield chromium
    assert chromium.get_log("browser") == []  # a request to the network, or a blocked script, would be here


def find(within, selector):
    return within.find_elements("css selector", selector)


def case(page, name):
    find(page, "#verdicts")[0].find_element("link text", name).click()
    return find(page, ":target")[0]


def test_verdicts_come_first_and_nothing_sticks_out(page):
    assert find(page, "h1")[0].text.split() == ["v0.10", "against", "v0.9", "FAIL"]
    first = find(page, "#verdicts tbody tr")[0]
    assert find(first, "th")[0].text == NAME.replace("\x1b", "\\x1b")
    assert find(first, ".badge")[0].text == "failed"
    assert first.rect["y"] < 800
    assert find(page, "script") == []
    page.execute_script("document.querySelectorAll('details').forEach(it => it.open = true)")
    for box in (find(page, "html")[0], find(page, "#verdicts .scroll")[0]):
        assert box.get_property("scrollWidth") == box.get_property("clientWidth")


def test_a_case_shows_both_curves_with_bands_every_seed_and_its_history(page):
    curves, seeds, history, _ = find(case(page, "sac_pendulum"), "svg")
    old, new = (find(curves, f".curve.{release}")[0] for release in ("old", "new"))
    assert old.value_of_css_property("stroke") != new.value_of_css_property("stroke")
    assert old.rect["y"] < new.rect["y"]  # the old release is the better one
    assert [shape.rect["width"] > 200 for shape in find(curves, ".band")] == [True, True]
    judged = showcase(NAME)[-1].cases["sac_pendulum"]
    tips = [tip.get_property("textContent") for tip in find(seeds, ".dot.new title")]
    assert tips == [f"seed {trial.seed}: {trial.score:.6g}" for trial in judged.trials + judged.fresh]
    assert len(find(history, ".dot")) == 3
    assert "Probability of improvement on the release before: 0%" in find(page, ":target")[0].text


def test_a_metric_that_shifted_is_plotted_for_both_releases(page):
    entropy = find(case(page, "sac_pendulum"), "svg")[-1]
    old, new = (find(entropy, f".curve.{release}")[0].rect for release in ("old", "new"))
    assert old["height"] == pytest.approx(6 * new["height"], rel=0.25)  # it falls from 0 to -1, and fell to -6


def test_the_videos_stand_side_by_side_and_play(page):
    old, new = find(case(page, "sac_pendulum"), "video")
    assert old.rect["y"] == new.rect["y"]
    assert old.rect["x"] + old.rect["width"] <= new.rect["x"]
    assert old.get_property("src") != new.get_property("src")
    for video in (old, new):
        page.execute_script("arguments[0].scrollIntoView(); arguments[0].play()", video)
        WebDriverWait(page, 60, 0.05).until(lambda _, video=video: video.get_property("currentTime") > 0)
        assert video.get_property("videoWidth") == 96


def test_a_watched_file_is_a_diff_and_earlier_releases_are_a_click_away(page):
    assert not find(case(page, "their_td3"), ".added")[0].is_displayed()  # folded, and below the curves
    find(page, ":target .diff summary")[0].click()
    diff = find(case(page, "their_td3"), ".diff")[0]
    assert [line.text for line in find(diff, ".deleted, .added")] == ["-lr: 0.001", "+lr: 0.01"]
    assert "</pre>" in diff.text
    find(page, "nav")[0].find_element("link text", "v0.8").click()
    assert page.title == "v0.8: pass"
