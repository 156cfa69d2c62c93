import csv
import re
import shlex
import shutil
from pathlib import Path

import pytest
import SimpleITK as sitk

import LandmarkCRFLib as lcrf
from LandmarkCRFLib.data.phantoms import write_phantom_dataset
from LandmarkCRFLib.evaluation.overlap import overlap
from LandmarkCRFLib.io.annotations.mask_files import read_masks
from LandmarkCRFLib.segmentation.plan import SegmenterPlan

PAGE = Path(__file__).parents[2] / "docs" / "segmentation.md"


def table(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_segment_at_the_annotated_landmarks(run):
    assert run("segment discs.lcrf new -o out").status == 0
    dataset, rows = lcrf.read_dataset("new"), table("out/segments.csv")
    assert len(rows) == 16 and {row["status"] for row in rows} == {"segmented", "absent"}
    for case in dataset.cases:
        geometry = dataset.geometry(case)
        found, true = read_masks(f"out/{case.name}.seg.nrrd", geometry), dataset.masks(case, geometry)
        assert sitk.ReadImage(f"out/{case.name}.seg.nrrd").GetSize() == (*geometry.size, 1)
        assert list(found) == list(true)
        assert min(overlap(found[name], true[name], geometry).dice for name in true) > 0.85
        for row in rows:
            if row["case"] == case.name and row["status"] == "segmented":
                assert float(row["volume"]) == pytest.approx(found[row["segment"]].count * 1.5**2, rel=1e-5)
                # An ellipse that is 8 mm high, give or take a tenth, has a mean height of pi / 4 of that.
                assert float(row["mean_height"]) == pytest.approx(6.28, rel=0.22)

    assert run("segment discs.lcrf new/phantom002.nrrd -o one").status == 0
    assert Path("one/phantom002.seg.nrrd").read_bytes() == Path("out/phantom002.seg.nrrd").read_bytes()
    scores = run("evaluate discs.lcrf new")
    assert float(re.search(r"\(all\) +(\S+)", scores.out)[1]) > 0.9


def test_annotations_and_corrected_results_are_never_replaced(run):
    assert "holds the input" in run("segment discs.lcrf new -o new").err
    assert "choose another output folder" in run("segment discs.lcrf new -o cases").err
    assert run("segment discs.lcrf new -o out").status == run("segment discs.lcrf new -o out").status == 0
    shutil.copy("cases/phantom001.seg.nrrd", "out")
    assert "a corrected result" in run("segment discs.lcrf new -o out").err
    assert Path("out/phantom001.seg.nrrd").read_bytes() == Path("cases/phantom001.seg.nrrd").read_bytes()
    assert "is not a model" in run("train cases -o discs.lcrf").err
    assert "name of an image" in run("train-segmenter cases -o cases/phantom001.seg.nrrd").err


def test_mistakes_end_in_one_line(run):
    write_phantom_dataset("volumes", 2, 3, masks=True, landmarks=2)
    write_phantom_dataset("points", 3, landmarks=2)
    Path("bare").mkdir()
    shutil.copy("new/phantom001.nrrd", "bare")
    shutil.copytree("new", "pairs")
    rows = (f"phantom00{n},phantom00{n}.nrrd,phantom00{n}.nrrd\n" for n in range(1, 5))
    Path("pairs/cases.csv").write_text("case,image_fat,image_water\n" + "".join(rows))
    Path("typo.toml").write_text("member = 3\n")
    mistakes = {
        "segment discs.lcrf volumes -o out": "the image is 3D, and the segmenter is 2D",
        "segment discs.lcrf pairs -o out": "the segmenter needs 1 channel(s) (image), and the image has 2; no other",
        "segment discs.lcrf bare -o out": "name a model with --model",
        "segment discs.lcrf new -o out --model discs.lcrf": "not a 'landmarkcrf-model'",
        "evaluate discs.lcrf volumes": "the image is 3D, and the segmenter is 2D",
        "evaluate discs.lcrf points": "has no masks",
        "train-segmenter points -o a.lcrf": "has no masks",
        "train-segmenter cases -o a.lcrf --config typo.toml": "typo.toml: there is no setting named 'member'",
    }
    for command, cause in mistakes.items():
        answer = run(command)
        assert (answer.status, len(answer.err.splitlines())) == (1, 1), command
        assert cause in answer.err
    assert not Path("out").exists()


def test_the_manuals_examples_run(run, monkeypatch):
    Path("empty").mkdir()
    monkeypatch.chdir("empty")
    namespace = {}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text(encoding="utf-8"), re.S | re.M):
        if language == "python":
            exec(code, namespace)
        elif language == "toml":
            Path(code.split()[1]).write_text(code)
        else:
            for line in code.splitlines():
                answer = run(shlex.join(shlex.split(line)[1:]))
                assert answer.status == 0, answer.err
    rows = table("scores/overlaps.csv")
    for landmarks in ("annotated", "predicted"):
        dices = [float(row["dice"]) for row in rows if (row["landmarks"], row["localized"]) == (landmarks, "1")]
        assert len(dices) > 5 and sum(dices) / len(dices) > 0.88
    assert sum(row["status"] == "segmented" for row in table("masks/segments.csv")) > 5
    assert list(namespace["again"]) == list(namespace["masks"])
    assert "is not a segmenter" in run("train-segmenter training -o spine.lcrf").err


def test_every_setting_is_described():
    text = PAGE.read_text(encoding="utf-8")
    assert [name for name in SegmenterPlan.__struct_fields__ if f"`{name}`" not in text] == []


def test_a_blank_image_gets_no_segments_and_teaches_nothing(run):
    for path in ("new/phantom001.nrrd", "cases/phantom001.nrrd"):
        sitk.WriteImage(sitk.ReadImage(path) * 0 + 7, path)
    assert run("segment discs.lcrf new/phantom001.nrrd -o out").status == 0
    assert {row["status"] for row in table("out/segments.csv")} - {"absent"} == {"empty"}
    Path("short.toml").write_text("steps = 1")
    refused = run("train-segmenter cases -o blank.lcrf --config short.toml")
    assert refused.status == 1 and "phantom001.nrrd: every pixel has the same value" in refused.err


def test_cases_that_share_an_image_keep_their_own_landmarks(run):
    dataset = lcrf.read_dataset("new")
    points = dataset.annotation(dataset.cases[0], dataset.geometry(dataset.cases[0])).points
    rows = [f"{case},{dataset.names[k]},{points[k, 0]},{points[k, 1]}" for k, case in enumerate(("ann", "bob"))]
    Path("raters").mkdir()
    shutil.copy("new/phantom001.nrrd", "raters/scan.nrrd")
    Path("raters/cases.csv").write_text("case,image\nann,scan.nrrd\nbob,scan.nrrd\n")
    Path("raters/landmarks.csv").write_text("\n".join(["case,landmark,x,y", *rows]))
    assert run("segment discs.lcrf raters -o out").status == 0
    found = [(row["case"], row["segment"]) for row in table("out/segments.csv") if row["status"] == "segmented"]
    assert found == [("ann", dataset.names[0]), ("bob", dataset.names[1])]
    assert "several cases" in run("segment discs.lcrf raters/scan.nrrd -o one").err


def test_a_report_never_lies_beside_the_tables_of_another_study(run):
    assert run("evaluate discs.lcrf new -o scores").status == run("evaluate discs.lcrf new -o scores").status == 0
    page = Path("scores/report.html").read_bytes()
    refused = run("crossval cases --folds 2 -o scores")
    assert refused.status == 1 and "overlaps.csv: is of another kind of study" in refused.err
    assert Path("scores/report.html").read_bytes() == page


def test_the_library_refuses_wrong_data_as_the_command_does(run):
    shutil.copy("cases/phantom001.mrk.json", "cases/phantom002.mrk.json")
    with pytest.raises(lcrf.InputError, match=r"phantom002: .*outside the image|phantom002: .*swapped"):
        lcrf.train_segmenter(lcrf.read_dataset("cases"), settings={"steps": 1})
