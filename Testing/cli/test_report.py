"""`report.html` and the files beside it."""

import csv
import json
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import write_phantom_dataset

NAMES = ("<b>", "=1+1", '"><img src=x onerror=alert(1)>', "{{ 6 * 7 }} $x$ &amp;")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.rows = [], [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append([])

    def handle_data(self, text):
        if text.strip():
            self.texts.append(text.strip())
            if self.rows:
                self.rows[-1].append(text.strip())

    def row(self, title):
        return next(row[1:] for row in self.rows if row[0] == title)


def table(name):
    return list(csv.DictReader(Path("out", name).read_text(encoding="utf-8").splitlines()))


def move(case, landmark, millimetres):
    path = Path(f"cases/{case}.mrk.json")
    markups = json.loads(path.read_text())
    markups["markups"][0]["controlPoints"][landmark]["position"][0] += millimetres
    path.write_text(json.dumps(markups))


def test_the_page_and_the_tables_hold_the_same_figures_and_the_worst_cases_lead(run):
    move("phantom007", 0, 20), move("phantom007", 1, 20), move("phantom003", 0, 30)
    assert "report.html" in run("evaluate model.lcrf cases --radius 10 -o out").err
    page, saved = Page("out/report.html"), json.loads(Path("out/metrics.json").read_text())
    overall, first, *_ = table("metrics.csv")
    for name, title in {"success": "Success, %", "mean_error": "Mean error, mm"}.items():
        value, (low, high) = saved["overall"][name], saved["intervals"]["overall"][name]
        assert low < value < high
        assert [float(overall[name + end]) for end in ("", "_low", "_high")] == [value, low, high]
        assert list(map(float, re.findall(r"[\d.]+", " ".join(page.row(title))))) == pytest.approx(
            [value, low, high], abs=0.0051
        )
    assert [float(first["success_low"]), float(first["success_high"])] == saved["intervals"]["landmarks"]["L5-S1"][
        "success"
    ]
    assert page.row("L5-S1")[0] == f"{float(first['success']):.2f}"
    assert [attributes["aria-label"] for tag, attributes in page.tags if tag == "svg"][:2] == [
        "phantom007",
        "phantom003",
    ]

    errors = [float(row["error"] or "inf") for row in table("outcomes.csv") if row["outcome"] in ("L-TP", "M-TP", "FN")]
    for row, point in zip(table("error_curve.csv"), saved["error_curve"], strict=True):
        assert (
            float(row["within"])
            == point["within"]
            == pytest.approx(100 * np.mean(np.less_equal(errors, point["error"])))
        )
        assert point["low"] <= point["within"] <= point["high"]


def test_names_stay_text_and_nothing_is_loaded_from_outside(run):
    model = lcrf.load_model("model.lcrf")
    for file in Path("new").glob("*.json"):
        markups = json.loads(file.read_text())
        for point, name in zip(markups["markups"][0]["controlPoints"], NAMES, strict=True):
            point["label"] = name
        file.write_text(json.dumps(markups))
    with Path("new/cases.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [["case", "image"], *([name, f"phantom00{n}.nrrd"] for n, name in enumerate(NAMES[:3], 1))]
        )
    lcrf.evaluation_study(lcrf.read_dataset("new"), replace(model, names=NAMES), output="out", radius=0.001)

    page = Page("out/report.html")
    assert [row[0] for row in page.rows if row[0] in NAMES] == list(NAMES)
    assert {attributes["aria-label"] for tag, attributes in page.tags if tag == "svg"} == set(NAMES[:3])
    assert [tag for tag, _ in page.tags if tag in ("script", "img", "b")] == ["img", "b", "b", "b", "img"]
    addresses = [value for _, each in page.tags for name, value in each.items() if name in ("src", "href")]
    assert len(addresses) == 6 and all(address.startswith("data:") for address in addresses)
    assert not re.search(r"url\(|@import|" + re.escape(str(Path.cwd())), Path("out/report.html").read_text())


def test_one_case_that_nothing_is_found_in_still_gives_a_page(run):
    for number in (2, 3):
        Path(f"new/phantom00{number}.mrk.json").unlink()
    assert run("evaluate model.lcrf new --conservative 1 -o out").status == 0
    page = Page("out/report.html")
    assert page.row("Present landmarks returned, %") == ["0.00"]
    assert any("phantom002 was left out" in text for text in page.texts)


def test_crossval_scores_segmenters_on_the_folds_of_the_models(run, tiny_segmenter):
    write_phantom_dataset("masked", 7, masks=True, landmarks=3, crop=False)
    for suffix in (".nrrd", ".mrk.json", ".seg.nrrd"):
        shutil.copy(f"masked/phantom001{suffix}", f"masked/twin{suffix}")
    Path("tiny.toml").write_text("".join(f"{name} = {value}\n" for name, value in tiny_segmenter.items()))
    answer = run("crossval masked --folds 2 --config quick.toml --segmenter --segmenter-config tiny.toml -o out")
    assert answer.status == 0 and "From predicted landmarks" in answer.out and "count as one patient" in answer.out

    folds = {row["case"]: row["fold"] for row in table("folds.csv")}
    assert folds["twin"] == folds["phantom001"]
    dataset = lcrf.read_dataset("masked")
    training, test = (dataset.subset(case for case in dataset.cases if folds[case.name] == fold) for fold in "12")
    expected = lcrf.evaluate_segmenter(lcrf.train_segmenter(training, settings=tiny_segmenter), test)
    rows = [row for row in table("overlaps.csv") if row["landmarks"] == "annotated"]
    dice = {(row["case"], row["segment"]): float(row["dice"]) for row in rows}
    assert len(dice) == 8 * 3 and expected.mean().dice > 0
    assert [dice[row.case, row.segment] for row in expected.rows] == pytest.approx(
        [row.overlap.dice for row in expected.rows], abs=1e-6
    )
    (total,) = (row for row in table("overlap_metrics.csv") if (row["landmarks"], row["segment"]) == ("annotated", ""))
    assert float(total["dice_low"]) < float(total["dice"]) == pytest.approx(np.mean(list(dice.values())), abs=1e-6)
    assert float(Page("out/report.html").row("(all)")[1]) == pytest.approx(float(total["dice"]), abs=0.001)

    assert run("crossval masked --folds 2 --segmenter-only --segmenter-config tiny.toml -o alone").status == 0
    assert list(csv.DictReader(Path("alone/overlaps.csv").read_text().splitlines())) == rows
    assert not Path("alone/landmarks.csv").exists() and "Segmentation" in Page("alone/report.html").texts


def test_a_segmenter_without_masks_is_refused_before_any_training(refused):
    pytest.importorskip("torch")
    assert "has no masks" in refused("crossval cases --segmenter -o out")
