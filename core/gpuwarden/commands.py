"""What the three programs share at the command line."""

import io
import sys
from typing import Any

import typer

from gpuwarden.errors import UserError
from gpuwarden.text import printable

EXIT_ERROR = 2


def program(description: str) -> typer.Typer:
    return typer.Typer(help=description, no_args_is_help=True, pretty_exceptions_enable=False)


def flag(name: str, description: str, *aliases: str, **options: Any) -> Any:
    """The option `--name`, which `GPUWARDEN_NAME` sets too."""
    variable = "GPUWARDEN_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", *aliases, help=description, envvar=variable, **options)


def run_program(app: typer.Typer, name: str) -> None:
    # In an ASCII locale, a user's own text would otherwise end the program.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name=name)
    except UserError as error:
        print(f"{name}: {printable(str(error))}", file=sys.stderr)
        sys.exit(EXIT_ERROR)
