"""Kernels are compiled before the tests, so that none of those sees the notice of it."""

import varspace


def pytest_sessionstart():
    varspace.warm_up()
