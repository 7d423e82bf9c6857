import pytest

from tests.support.assignments import bench_for


@pytest.fixture(scope="module")
def bench(perceptron, tmp_path_factory):
    with bench_for(perceptron, tmp_path_factory.mktemp("perceptron")) as prepared:
        yield prepared


def test_every_named_mistake_fails_a_visible_check(bench):
    for wrong in bench.named:
        assert bench.problem(bench.student(wrong.name), wrong.task) is not None, wrong.name
