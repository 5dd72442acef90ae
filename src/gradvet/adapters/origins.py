"""Whose code a file is: gradvet's, a library's or the user's."""

import os

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
INSTALLED = ("site-packages", "dist-packages")  # the folders that pip and Debian install into


def is_library(file: str) -> bool:
    return file.startswith(STANDARD_LIBRARY) or any(folder in file for folder in INSTALLED)


def is_users(file: str) -> bool:
    return file.endswith(".py") and not file.startswith(PACKAGE) and not is_library(file)
