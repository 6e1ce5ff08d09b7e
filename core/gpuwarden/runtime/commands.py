"""What the three programs share at the command line."""

import functools
import inspect
import io
import sys
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup, TyperOption

from gpuwarden.errors import UserError
from gpuwarden.kube import choice
from gpuwarden.text import printable

EXIT_ERROR = 2


class _Commands(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _hide_values_of_switches(self, ctx)
        return super().parse_args(ctx, args)


def _hide_values_of_switches(command: Any, ctx: Any) -> None:
    """Help would show <bool> after each, as if it took a value."""
    for option in command.get_params(ctx):
        if isinstance(option, TyperOption) and option.is_flag:
            option.metavar = ""
    for child in command.commands.values() if isinstance(command, TyperGroup) else ():
        _hide_values_of_switches(child, ctx)


def program(
    description: str, before: Callable[[], None] = lambda: None, *, cluster: bool = False
) -> typer.Typer:
    """`before` runs ahead of every command. With `cluster`, its flags may precede a command."""
    app = typer.Typer(
        cls=_Commands,
        help=description,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["--help", "-h"]},
    )

    def options(
        version: Annotated[
            bool, typer.Option("--version", help="Print the version.", callback=_print_version)
        ] = False,
    ) -> None:
        before()

    app.callback()(uses_cluster(options) if cluster else options)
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


def uses_cluster(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command kubectl's --kubeconfig and --context."""

    @functools.wraps(command)
    def choosing(kubeconfig: Path | None, context: str | None, **arguments: Any) -> None:
        command(**arguments)

    signature = inspect.signature(command)
    added = (
        _choice(choice.KUBECONFIG, Path, "FILE", "Default: KUBECONFIG, or ~/.kube/config."),
        _choice(choice.CONTEXT, str, "NAME", "The kubeconfig's context. Default: the current one."),
    )
    # Typer reads a command's options from its signature.
    whole = signature.replace(parameters=[*signature.parameters.values(), *added])
    choosing.__signature__ = whole  # type: ignore[attr-defined]
    return choosing


def _choice(variable: ContextVar[Any], kind: type, metavar: str, text: str) -> inspect.Parameter:
    def keep(value: Any) -> None:
        # While flags are parsed, so that completion asks the same cluster.
        if value:
            variable.set(value)

    option = typer.Option(None, help=text, metavar=metavar, callback=keep)
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(variable.name, keyword, default=option, annotation=kind)


def run_program(app: typer.Typer, name: str) -> None:
    # In an ASCII locale, a user's own text would otherwise end the program.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name=name)
    except UserError as error:
        print(f"{name}: {printable(str(error))}", file=sys.stderr)
        sys.exit(EXIT_ERROR)
