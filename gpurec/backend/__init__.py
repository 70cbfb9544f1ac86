"""Where work runs: an array namespace, a few primitives and one tile planner."""

from .engine import BackendLike, Engine, select_engine
from .inputs import as_array
from .settings import Backend, format_size

__all__ = ["Backend", "BackendLike", "Engine", "as_array", "format_size", "select_engine"]
