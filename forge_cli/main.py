"""The `forge` command. Modules named here load server code and SDKs only when a command runs."""

from typing import Annotated

import typer

from forge_cli import (
    audit_commands,
    config_commands,
    decision_commands,
    demo_command,
    doctor_command,
    hook_commands,
    mcp_commands,
    policy_commands,
    server_commands,
    task_commands,
)
from forge_cli.terminal import print_errors, say
from forge_shared.config.settings import ConfigError

app = typer.Typer(
    name="forge",
    help="Pause an AI agent's risky tool calls until the right human decides.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Plain tracebacks never show local variables, which can hold tokens.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)

for command in (
    demo_command.demo,
    config_commands.init,
    config_commands.validate,
    doctor_command.doctor,
    server_commands.run,
    server_commands.api,
    server_commands.worker,
    task_commands.send,
    task_commands.task,
    task_commands.cancel,
    decision_commands.pending,
    decision_commands.approve,
    decision_commands.reject,
):
    app.command()(command)
app.add_typer(mcp_commands.app, name="mcp")
app.add_typer(policy_commands.app, name="policy")
app.add_typer(audit_commands.app, name="audit")
app.add_typer(hook_commands.app, name="hook")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"forge {version('forge-fleet')}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="forge")
    except ConfigError as error:
        print_errors(*error.problems)
        raise SystemExit(1) from None
