import pytest

from tests import folders
from tests.support import small_model


@pytest.fixture
def write(tmp_path):
    """`folders.write`, into a new folder each time."""
    made = []

    def run(*arguments, **options):
        made.append(folders.write(tmp_path / f"folder {len(made)}", *arguments, **options))
        return made[-1]

    return run


@pytest.fixture(params=["cells", "pixels"])
def new_model(request):
    return lambda **settings: small_model(request.param, 64, **settings)
