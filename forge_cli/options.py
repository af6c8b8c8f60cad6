"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_CONFIG = Path("forge.yaml")

ConfigOption = Annotated[
    Path, typer.Option("--config", metavar="FILE", help="The agent's config file.")
]
UrlOption = Annotated[
    str | None,
    typer.Option(
        "--url",
        metavar="URL",
        help="An API node. Default: FORGE_URL, else the `forge run` of this project.",
    ),
]
AuthTokenOption = Annotated[
    str | None,
    typer.Option(
        "--auth-token",
        metavar="TOKEN",
        help="A bearer token. Default: FORGE_AUTH_TOKEN, else the local `forge run`'s token.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
