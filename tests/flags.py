"""Errors as the command spells them."""

import contextlib
import re

import pytest

from varspace import InputError
from varspace.cli.console import rendered
from varspace.common.messages import message_of


@contextlib.contextmanager
def refused(pattern):
    """Expect an InputError that matches once its options are flags."""
    with pytest.raises(InputError) as caught:
        yield
    text = rendered(message_of(caught.value))
    assert re.search(pattern, text), text
