import pytest

from browsing import chromium, firefox


@pytest.fixture(scope="module", params=[chromium, firefox])
def browser(request):
    with request.param() as driver:
        yield driver
