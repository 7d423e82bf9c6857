import pytest

from autograder.authoring import sample_class as slips

FUNCTION = 'def half(x):\n    """Halve: no more."""\n    é = 2\n    return é * 0 + x / é\n'
CLASS = "class Box:\n    def __init__(self, n):\n        self.n = n\n\n    def size(self):\n"
CLASS += "        return 1 * 1 * self.n\n"


def loaded(source):
    exec(source, names := {})
    return names


@pytest.mark.parametrize(("source", "name", "line"), [(FUNCTION, "half", 1), (CLASS, "Box", 5)])
def test_the_colon_that_is_left_out_is_one_that_matters(source, name, line):
    with pytest.raises(SyntaxError) as raised:
        loaded(slips.colon_left_out(source, name))
    assert raised.value.lineno == line


def test_a_misspelt_name_loads_and_then_raises():
    half = loaded(slips.name_misspelt(FUNCTION, "half"))["half"]
    with pytest.raises(NameError, match="éé"):
        half(1)
    box = loaded(slips.name_misspelt(CLASS, "Box"))["Box"](3)
    with pytest.raises(NameError, match="selff"):
        box.size()


def test_a_class_gets_its_loop_in_its_largest_method():
    assert slips.endless_loop(CLASS, "Box").endswith(
        "        while not done:\n            finished = True\n        return 1 * 1 * self.n\n"
    )


def test_only_one_definition_is_written():
    stub = "def half(x):\n    return None\n\nclass Box:\n    size = None\n"
    names = loaded(slips.only_written(stub, FUNCTION + CLASS, "half"))
    assert (names["half"](3), names["Box"].size) == (1.5, None)
