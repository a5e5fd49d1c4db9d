import at
import pytest


class TestAt:
    @pytest.mark.parametrize("index", [0, 2])
    def test_inside(self, index):
        assert at.at(bytes(range(3)), index) == index


def test_outside():
    at.at(bytes(range(3)), 5)
