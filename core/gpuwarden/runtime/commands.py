"""What the three programs share at the command line."""

import io
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from gpuwarden.errors import UserError
from gpuwarden.text import printable

EXIT_ERROR = 2


def program(description: str, before: Callable[[], None] = lambda: None) -> typer.Typer:
    """`before` runs ahead of every command."""
    app = typer.Typer(
        help=description,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )

    @app.callback()
    def options(
        version: Annotated[
            bool, typer.Option("--version", help="Print the version.", callback=_print_version)
        ] = False,
    ) -> None:
        before()

    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("gpuwarden"))
        raise typer.Exit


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
