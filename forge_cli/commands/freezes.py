"""`forge freeze` and `forge unfreeze`."""

import shlex
from typing import Annotated

import typer

from forge_cli.client.api import connect
from forge_cli.options import DEFAULT_CONFIG, AuthTokenOption, ConfigOption, JsonOption, UrlOption
from forge_cli.terminal import print_json, print_table, say, warn
from forge_shared.text.json_text import JsonObject

ToolOption = Annotated[
    str | None, typer.Option("--tool", metavar="GLOB", help="Only the tools that match.")
]
CallerOption = Annotated[
    str | None,
    typer.Option("--caller", metavar="WHO", help="Only this email's or user id's calls."),
]


def freeze(
    reason: Annotated[
        str, typer.Option("--reason", metavar="TEXT", help="Every refused caller is told this.")
    ],
    tool: ToolOption = None,
    caller: CallerOption = None,
    as_json: JsonOption = False,
    url: UrlOption = None,
    auth_token: AuthTokenOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """The emergency stop: let no tool start until `forge unfreeze`."""
    with connect(url, auth_token, config) as client:
        answer = client.post("/freeze", {"reason": reason, "tool": tool, "caller": caller})
    if as_json:
        print_json(answer)
    else:
        say(f"Frozen: {_scope(answer['freeze'])}. {_how_to_lift(answer)}")
        _show_running(answer["running"])
    for warning in answer["warnings"]:
        warn(warning)


def unfreeze(
    tool: ToolOption = None,
    caller: CallerOption = None,
    as_json: JsonOption = False,
    url: UrlOption = None,
    auth_token: AuthTokenOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Lift every freeze, or the one with exactly this tool and caller."""
    with connect(url, auth_token, config) as client:
        answer = client.delete("/freeze", tool=tool, caller=caller)
    if as_json:
        print_json(answer)
        return
    for label, freezes in (("Lifted", answer["lifted"]), ("Still frozen", answer["freezes"])):
        for each in freezes:
            say(f"{label}: {_scope(each)} ({each['reason']})")
    if not (answer["lifted"] or answer["freezes"]):
        say("Nothing was frozen.")


def _scope(freeze: JsonObject) -> str:
    calls = f"calls of {freeze['tool']}" if freeze["tool"] else "all tool calls"
    return f"{calls} by {' or '.join(freeze['caller_names'])}" if freeze["caller"] else calls


def _how_to_lift(answer: JsonObject) -> str:
    """A bare `forge unfreeze` also lifts other people's freezes, such as a stolen laptop's."""
    scope = {name: value for name in ("tool", "caller") if (value := answer["freeze"][name])}
    options = "".join(f" --{name} {shlex.quote(value)}" for name, value in scope.items())
    advice = f"To go on, run `forge unfreeze{options}`."
    others = [_scope(each) for each in answer["freezes"] if each != answer["freeze"]]
    if others and not scope:
        return f"{advice} That also lifts the freezes of {'; '.join(others)}."
    return advice


def _show_running(running: list[JsonObject]) -> None:
    if not running:
        say("No worker was running such a tool.")
        return
    say("These were already running, and go on unless you `forge cancel` their tasks:")
    rows = ([each[name] for name in ("task_id", "tool", "owner", "started_at")] for each in running)
    print_table(("TASK", "TOOL", "CALLER", "STARTED"), rows)
