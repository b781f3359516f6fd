"""Every public name documents all that it takes or has, and its example runs."""

import doctest
import inspect
from importlib.util import find_spec

import pytest
from numpydoc.docscrape import NumpyDocString

import evenhand

NAMES = [name for name in evenhand.__all__ if name != "__version__"]
RESULTS = [name for name in NAMES if name.endswith("Result")]
CALLED = [name for name in NAMES if name[0].islower() or name == "Debiaser"]
NEED_TORCH = ("sweep", "train_generator")
AFTER_TRAINING = ("generate", "evaluate_generator")


def documented(name, section):
    entries = NumpyDocString(inspect.getdoc(getattr(evenhand, name)))[section]
    assert all(entry.desc for entry in entries)
    return sorted(each.strip() for entry in entries for each in entry.name.split(","))


@pytest.mark.parametrize("name", CALLED)
def test_every_parameter_is_documented_once(name):
    assert documented(name, "Parameters") == sorted(
        inspect.signature(getattr(evenhand, name)).parameters
    )


@pytest.mark.parametrize("name", RESULTS)
def test_every_attribute_of_a_result_is_documented(name):
    kind = getattr(evenhand, name)
    properties = [key for key, _ in inspect.getmembers(kind, lambda x: isinstance(x, property))]
    public = [key for key in [*properties, *kind.__dataclass_fields__] if key[0] != "_"]
    assert documented(name, "Attributes") == sorted(public)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(NAMES) - {*RESULTS, *AFTER_TRAINING}))
def test_the_example_runs(name, tmp_path, monkeypatch):
    if name in NEED_TORCH and not find_spec("torch"):
        pytest.skip("needs the neural extra")
    monkeypatch.chdir(tmp_path)
    for each in (name, *AFTER_TRAINING) if name == "train_generator" else (name,):
        text = inspect.getdoc(getattr(evenhand, each))
        example = doctest.DocTestParser().get_doctest(text, {}, each, None, 0)
        failed, attempted = doctest.DocTestRunner().run(example)
        assert attempted
        assert not failed
