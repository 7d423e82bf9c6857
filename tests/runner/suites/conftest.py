import pytest

from tests.support.suites import SHOP, materials_of

collect_ignore = ["shop"]


@pytest.fixture(scope="session")
def shop():
    return materials_of("shop", {path.name: path.read_text() for path in SHOP.glob("*.*[yl]")})
