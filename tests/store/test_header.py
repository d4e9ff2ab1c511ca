"""The typed records of a header, against the files that earlier versions wrote."""

from dataclasses import asdict
from pathlib import Path

import pytest

from interact_ood import open_run

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("file", ["format-1/run.h5", "format-2/sampled.h5", "format-2/scored.h5"])
def test_the_records_hold_all_that_is_stored(file):
    header = open_run(STORED / file).header
    work = asdict(header.work) | {"model": header.description.model}
    assert {key: work[key] for key in header.settings} == header.settings
    description = asdict(header.description)
    assert {key: description[key] for key in header.about} == header.about
    assert {"reward": header.reward, "class": header.class_rule} == header.view


def test_what_the_first_release_did_not_record_is_unknown():
    header = open_run(STORED / "format-1/run.h5").header
    assert header.description.scoring_logits == ""
    assert header.description.response is None
    assert header.same_response(open_run(STORED / "format-2/sampled.h5").header)
