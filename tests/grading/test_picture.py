import pytest


@pytest.mark.parametrize("variants", [(), ("no_epoch_limit",)])
def test_the_picture_shows_what_the_students_train_learned(mark_quickly, variants):
    picture = mark_quickly(*variants).feedback.picture
    assert picture.startswith("<svg")
    assert picture.count("</tspan> 4 of 4 right") == 2
    assert ("no usable w and b" in picture) == bool(variants)
