"""The backend options and the text output that the commands share."""

import contextlib
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from ..backend import Backend
from ..errors import BackendError, InputError, import_extra

# How library messages name an option: `name=` or `name=value`, in backticks.
_OPTION_REFERENCE = re.compile(r"`(\w+)=([^`]*)`")


def create_option(panel: str, text: str, *names: str, **settings: Any) -> Any:
    """Return an option with the help `text`, listed under the heading `panel`."""
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


_PANEL = "Resources"
BackendName = Annotated[str, create_option(_PANEL, "auto, cpu or cuda.", "--backend")]


@dataclass
class ResourceOptions:
    """The options that select and limit the backend."""

    backend: BackendName = "auto"
    memory_limit: Annotated[
        str | None,
        create_option(_PANEL, "Working memory, such as 4GB. By default the free memory."),
    ] = None
    threads: Annotated[int | None, create_option(_PANEL, "CPU threads. By default all.")] = None
    scheduler: Annotated[
        str | None, create_option(_PANEL, "Address of a Dask scheduler to distribute the work.")
    ] = None

    @contextlib.contextmanager
    def open_backend(self) -> Iterator[Backend]:
        """Yield the backend for these options; its Dask client is closed on exit."""
        with contextlib.ExitStack() as stack:
            client = None
            if self.scheduler is not None:
                distributed = import_extra("distributed", "dask", "--scheduler")
                try:
                    client = stack.enter_context(
                        distributed.Client(self.scheduler, timeout=10, set_as_default=False)
                    )
                except (OSError, ValueError) as error:
                    raise BackendError(f"--scheduler {self.scheduler}: {error}") from error
            yield Backend(
                self.backend, memory_limit=self.memory_limit, threads=self.threads, client=client
            )


def format_flags(text: str, flags: Mapping[Any, str]) -> str:
    """Replace the option references in `text` by the `flags` of those names, with their values."""

    def format_flag(match: re.Match[str]) -> str:
        name, value = match[1], match[2].strip("'\"")
        if (name, value) == ("missing", "[]"):
            name, value = "keep_codes", "True"
        if name not in flags:
            return match[0]
        if value == "False":
            return flags[name].replace("--", "--no-", 1)
        value = {"True": "", "None": "none"}.get(value, value)
        return f"{flags[name]} {value}".rstrip()

    return _OPTION_REFERENCE.sub(format_flag, text)


@contextlib.contextmanager
def rename_options(**names: str) -> Iterator[None]:
    """Make the errors of a library call refer to the command's parameters, given as old=new."""
    try:
        yield
    except InputError as error:
        text = _OPTION_REFERENCE.sub(lambda m: f"`{names.get(m[1], m[1])}={m[2]}`", str(error))
        raise type(error)(text) from error


def print_message(text: str, *, error: bool = False) -> None:
    """Print `text` without markup, escaping control characters and those the stream lacks."""
    stream = sys.stderr if error else sys.stdout
    text = "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def print_data(text: str) -> None:
    """Write CSV or JSON to stdout: escaped on a terminal, and otherwise as the UTF-8 of a file."""
    if sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
        print_message(text.removesuffix("\n"))
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode(errors="backslashreplace"))
        sys.stdout.buffer.flush()
