"""A later version may add to what a release offered, but drops nothing that the changelog does not name."""

import dataclasses
import json
import re
from pathlib import Path

import pytest
import release

import interact_ood

CHANGELOG = (Path(__file__).parents[1] / "CHANGELOG.md").read_text()
RELEASES = [json.loads(file.read_text()) for file in sorted((release.STORED / "releases").glob("*.json"))]


def released(part):
    found = [item for one in RELEASES for item in one[part].items()]
    assert found
    return found


def accepts_the_same_calls(new, old):
    def positional(parameters):
        return [one for one in parameters if "POSITIONAL" in one[1]]

    # A parameter that was required may have gained a default.
    was_required = {name for name, _, default in old if default == "required"}
    new = [[name, kind, "required" if name in was_required else default] for name, kind, default in new]
    added = [one for one in new if one not in old]
    return (
        all(one in new for one in old)
        and positional(new)[: len(positional(old))] == positional(old)
        and all(default != "required" for *_, default in added)
    )


def is_documented(public):
    """A dataclass without a docstring is given its signature as one."""
    return bool(public.__doc__) and not public.__doc__.startswith(f"{public.__name__}(")


def test_every_public_name_is_documented():
    assert [name for name in interact_ood.__all__ if not is_documented(getattr(interact_ood, name))] == []


def test_a_dataclass_without_a_docstring_is_noticed():
    assert not is_documented(dataclasses.make_dataclass("Bare", ["size"]))


def test_names_and_signatures_stay():
    today = release.library()
    assert [name for name, _ in released("library") if name not in today] == []
    assert [name for name, old in released("library") if old and not accepts_the_same_calls(today[name], old)] == []


@pytest.mark.parametrize(
    ("new", "same"),
    [
        (lambda a, b=1, more=2, *, c=3, d=4: 0, True),
        (lambda a, renamed=1, *, c=3: 0, False),
        (lambda a, more=2, b=1, *, c=3: 0, False),
        (lambda a, b=1, *, c=3, d: 0, False),
        (lambda a, b=2, *, c=3: 0, False),
        (lambda a, *, b=1, c=3: 0, False),
    ],
)
def test_a_changed_signature_is_noticed(new, same):
    assert accepts_the_same_calls(*map(release._parameters, (new, lambda a, b=1, *, c=3: 0))) == same


def test_commands_and_options_stay():
    today, known = release.options(), dict(released("options"))
    assert [name for name in known if name not in today] == []
    for name, old in released("options"):
        if old is not None:
            new = today[name]
            defaults = [old["default"], [old["default"]]] if new["several"] else [old["default"]]
            assert new["flag"] == old["flag"] and new["default"] in defaults, name
            assert new["required"] <= old["required"] and new["several"] >= old["several"], name
            assert not new["choices"] or set(new["choices"]) >= set(old["choices"] or ["any value"]), name
    added = {name: new for name, new in today.items() if new and name not in known}
    assert [name for name, new in added.items() if new["required"] and name.partition(" --")[0] in known] == []


def is_announced(path):
    """Tell whether the changelog names a key that has gone. An estimate's two ends go with it."""
    key = re.sub(r"(?<=images)_(low|high)$", "", path.rpartition(".")[2])
    return f"`{key}`" in CHANGELOG


def test_json_keys_stay():
    today = release.json_keys()
    for command, paths in released("json"):
        # What was a plain value or empty may since have gained keys of its own.
        lost = [
            path for path in paths if not any(f"{new}.".startswith((f"{path}.", f"{path}[")) for new in today[command])
        ]
        assert [path for path in lost if not is_announced(path)] == [], command
