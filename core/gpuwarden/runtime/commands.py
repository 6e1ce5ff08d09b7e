"""What the three programs share at the command line."""

import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup, TyperOption

from gpuwarden.errors import UserError
from gpuwarden.text import printable

EXIT_ERROR = 2

Kubeconfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Default: KUBECONFIG, or ~/.kube/config.")
]
Context = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The kubeconfig's context. Default: the current one."),
]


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

    def options(version: _Version = False) -> None:
        before()

    def with_cluster(
        ctx: typer.Context,
        version: _Version = False,
        kubeconfig: Kubeconfig = None,
        context: Context = None,
    ) -> None:
        before()
        chosen = {"kubeconfig": kubeconfig, "context": context}
        ctx.default_map = {str(ctx.invoked_subcommand): chosen}

    app.callback()(with_cluster if cluster else options)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from gpuwarden.version import VERSION

        print(VERSION)
        raise typer.Exit


_Version = Annotated[
    bool, typer.Option("--version", help="Print the version.", callback=_print_version)
]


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
