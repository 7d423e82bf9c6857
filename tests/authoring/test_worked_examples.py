from dataclasses import replace

import pytest

from autograder.authoring.scaffold import bundled_course
from autograder.authoring.worked_examples import example_findings, handout_statements
from tests.support.authoring import with_public

HANDOUT = """\
```python
def centre(values): ...
values = [1, 2, 2]
values.append(2)
centre(values)  # 1.75
centre([1, 2, 2])  # 1.667: rounded
centre([1, 2, 2])  # 1.666
print(spread(heights()))  # 50
as_floats([1, 2])  # [1, 2, 3]
centre(your_numbers)  # 4
center([1])  # 1
input("Never run, since no example needs it.")
spread([1, 2])  # the greatest less the least
```

```pycon
>>> spread([1, 4])
2
```

```python
for each row: an outline
```
"""


@pytest.mark.parametrize(
    ("name", "count"), [("perceptron", 8), ("mcculloch_pitts", 7), ("mlp", 26)]
)
def test_the_bundled_handouts_hold(name, count):
    materials = bundled_course().materials(name)
    assert sum(each.claim is not None for each in handout_statements(materials)) == count
    assert example_findings(materials) == []


def test_labels_of_plus_and_minus_one_contradict_the_perceptrons_handout(perceptron):
    signed = perceptron.reference.replace("z >= 0 else 0", "z >= 0 else -1").encode()
    changed = replace(perceptron, private={**perceptron.private, "perceptron.py": signed})
    assert "step(-0.001) is 0, but with the reference it is -1." in example_findings(changed)[0]


def test_only_false_examples_are_findings(scaler):
    findings = example_findings(with_public(scaler, "README.md", HANDOUT))
    assert [finding.split(":")[1] for finding in findings] == ["7", "9", "11", "17"]
    assert "raises NameError" in findings[2]
