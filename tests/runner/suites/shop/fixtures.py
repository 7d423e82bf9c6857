import pytest
from shop import Basket


@pytest.fixture(scope="module")
def basket():
    return Basket(["tea"])
