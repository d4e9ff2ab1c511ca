from dataclasses import asdict
from typing import Literal

import pytest
from pydantic import PositiveFloat

from interact_ood import InputError, Method
from interact_ood.models.method_networks import NETWORK_KINDS
from interact_ood.training import METHODS
from interact_ood.training.settings import configure, find_method
from interact_ood.training.traits import TRAITS, trait, traits_of


@pytest.mark.parametrize("name", METHODS)
def test_the_tables_say_what_the_class_has(name):
    method = find_method(name)
    assert method.name == name
    for attribute, value in asdict(TRAITS[name]).items():
        assert value == trait(name, attribute) == getattr(method, attribute)
    assert NETWORK_KINDS[method.network_kind] is method.network_class


def test_a_users_method_has_the_defaults_of_the_base_class():
    assert TRAITS.keys() == METHODS.keys()
    for attribute, value in asdict(traits_of("mine:Method")).items():
        assert value == getattr(Method, attribute)


def test_no_two_methods_look_alike():
    looks = [look for name in METHODS if (look := trait(name, "look"))]
    assert len(set(looks)) == len(looks) >= 10


def test_constants_take_the_types_that_their_annotations_name():
    class Own(Method):
        count: "int" = 1
        flag: bool = False
        steps: tuple[float, ...] = ()
        choice: Literal[1, 2] = 1
        bounded: "PositiveFloat" = 1.0
        anything: list | None = None

    overrides = {"count": "1e3", "flag": "Yes", "steps": "0.1, 2", "choice": "2", "anything": {3}, "epochs": 2.0}
    method, recipe = configure(Own, "official", overrides, 10, False)
    assert repr([*method.constants.values(), recipe.epochs]) == "[1000, True, (0.1, 2.0), 2, 1.0, {3}, 2]"

    for name, message in (("choice", "Choose from: 1, 2."), ("bounded", "must be above 0, not -3.")):
        with pytest.raises(InputError, match=message):
            configure(Own, "official", {name: -3}, 10, False)
