"""The typed records of a header, against the files that earlier versions wrote."""

import json
from pathlib import Path

import h5py
import pytest

from interact_ood import open_run
from interact_ood.store import Header

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("file", ["format-1/run.h5", "format-2/sampled.h5", "format-2/scored.h5"])
def test_the_records_hold_all_that_is_stored(file):
    header = open_run(STORED / file).header
    assert Header.from_attributes(**header.attributes()) == header
    with h5py.File(STORED / file) as hdf5:
        for name, written in header.attributes().items():
            stored = json.loads(hdf5.attrs[name])
            assert {key: written[key] for key in stored} == stored


def test_what_the_first_release_did_not_record_is_unknown():
    header = open_run(STORED / "format-1/run.h5").header
    assert header.description.scoring_logits == ""
    assert header.work.response is None
    assert header.work.same_behaviour(open_run(STORED / "format-2/sampled.h5").header.work)
