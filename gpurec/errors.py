"""Errors and warnings for users: each names the cause and the remedy.

A message names an option as `name=`, in backticks. The command line rewrites that as its flag.
"""

import importlib
import os
import warnings
from types import ModuleType


class GpurecError(Exception):
    """Base of every error that the command line prints without a traceback."""


class InputError(GpurecError, ValueError):
    """An argument or a file cannot be analysed as given."""


class TooLargeError(InputError):
    """The work exceeds the memory budget or a stated limit, and was not started."""


class BackendError(GpurecError, RuntimeError):
    """The requested backend is not available."""


class ConvergenceError(GpurecError, RuntimeError):
    """An iterative solver did not reach its tolerance."""


class MissingExtraError(GpurecError, ImportError):
    """A feature needs an optional dependency."""


def warn_user(message: str) -> None:
    """Issue a UserWarning that points to the first caller outside gpurec."""
    warnings.warn(message, skip_file_prefixes=(os.path.dirname(__file__) + os.sep,))


def import_extra(module: str, extra: str, feature: str) -> ModuleType:
    """Import an optional dependency, or raise an error that names its `extra`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{feature} needs {module.partition('.')[0]}; "
            f'in the gpurec checkout, run: pip install ".[{extra}]"'
        ) from error
