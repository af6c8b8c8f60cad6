"""`forge audit`: read, archive and check the audit chain."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand
from typer.exceptions import TyperException

from forge_cli.options import DEFAULT_CONFIG, AuthTokenOption, ConfigOption, UrlOption
from forge_cli.terminal import fail, say, shorten, warn

if TYPE_CHECKING:
    from forge_shared.audit.signing import KeyRing

T = TypeVar("T")

FOLLOW_PAUSE_S = 1.0
MAX_DOCUMENT_BYTES = 1024 * 1024
SHOWN_CHARACTERS = 200
SHOWN_KEYS = ("task_id", "model", "input_tokens", "output_tokens", "duration_ms")

app = typer.Typer(help="Read, archive and check the audit chain.", no_args_is_help=True)

RedisOption = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="Read Redis directly. Default: FORGE_REDIS_URL, if no API node or token is named.",
    ),
]


def _file_option(help_text: str) -> Any:
    return typer.Option(metavar="FILE", help=help_text)


@app.command()
def tail(
    lines: Annotated[
        int, typer.Option("--lines", "-n", min=0, max=100_000, help="How many events to show.")
    ] = 20,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep showing new ones.")] = False,
    task: Annotated[str | None, typer.Option(metavar="ID", help="Only this task's.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the sealed lines.")] = False,
    url: UrlOption = None,
    auth_token: AuthTokenOption = None,
    redis_url: RedisOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Show the newest audit events."""
    from forge_cli.audit_sources import open_source
    from forge_shared.audit.export import last_lines, pages_after

    with open_source(url, auth_token, redis_url, config) as source:
        found, seen = last_lines(source, lines, task)
        (_print_exact if as_json else _print_readable)(found)
        while follow:
            time.sleep(FOLLOW_PAUSE_S)
            for page in pages_after(source, seen, task_id=task):
                if page.trimmed:
                    warn(f"{page.trimmed} lines were trimmed before they could be shown")
                if as_json:
                    _print_exact(page.lines)
                else:
                    _print_readable(page.lines, hide_polls=True)
                seen = page.until


@app.command()
def export(
    append: Annotated[
        Path | None, _file_option("Add to this archive the lines that it lacks, and print none.")
    ] = None,
    after: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Start after line N of the chain.")
    ] = None,
    save_head: Annotated[Path | None, _file_option("Save the head, for `verify --head`.")] = None,
    save_keys: Annotated[Path | None, _file_option("Save the public keys as JWKS.")] = None,
    url: UrlOption = None,
    auth_token: AuthTokenOption = None,
    redis_url: RedisOption = None,
    config: ConfigOption = DEFAULT_CONFIG,
) -> None:
    """Print the sealed chain as NDJSON, with everything written before now."""
    from forge_cli.audit_sources import open_source
    from forge_shared.audit.export import Gap, pages_after, starting_point
    from forge_shared.audit.log_file import LogFile

    files = [path.resolve() for path in (append, save_head, save_keys) if path]
    if len(set(files)) < len(files):
        fail("--append, --save-head and --save-keys each need a file of their own")
    with open_source(url, auth_token, redis_url, config) as source, ExitStack() as stack:
        write: Callable[[Sequence[str]], None] = _print_exact
        last = b""
        if append:
            stack.enter_context(_file_errors(append))
            archive = stack.enter_context(closing(LogFile(append)))
            last = archive.mend()

            def write(lines: Sequence[str]) -> None:
                archive.append([line.encode() for line in lines])

        head = source.head()
        if not head.lines:
            warn(f"the agent {head.agent_id} has no audit events here")
        try:
            after = starting_point(source, head, last, after)
        except Gap as gap:
            fail(str(gap))
        for index, page in enumerate(pages_after(source, after or 0, head.lines)):
            if page.trimmed and (index or after is not None):
                fail(f"the next {page.trimmed} lines have been trimmed, so the export has stopped")
            if page.trimmed:
                warn(f"the chain's first {page.trimmed} lines have been trimmed")
            write(page.lines)
        if save_head:
            _save(save_head, head)
        if save_keys:
            _save(save_keys, source.keys())


class _UsageErrorsExitOne(TyperCommand):
    """As in Go Forge, whose users' scripts expect only 0 and 1."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except TyperException as error:
            error.exit_code = 1
            raise


@app.command(cls=_UsageErrorsExitOne)
def verify(
    log: Annotated[Path, typer.Argument(metavar="FILE", help="The log, or - for stdin.")],
    pubkey: Annotated[
        Path | None, _file_option("A JWKS. Every line must be signed by one of its keys.")
    ] = None,
    head: Annotated[Path | None, _file_option("A saved head, which the log must reach.")] = None,
    skip_chain: Annotated[
        bool, typer.Option("--skip-chain", help="Do not check the links between lines.")
    ] = False,
    require_genesis: Annotated[
        bool, typer.Option("--require-genesis", help="Fail unless the log starts the chain.")
    ] = False,
) -> None:
    """Check a log's hash chain and signatures. Exits 1 at the first fault."""
    from forge_shared.audit.documents import Head
    from forge_shared.audit.verification import Broken, Verifier

    if head and skip_chain:
        fail("a head vouches for a log through its links; leave out --skip-chain")
    verifier = Verifier(
        keys=_load_keys(pubkey) if pubkey else None,
        head=_load(head, Head, "a head from `forge audit export --save-head`") if head else None,
        check_chain=not skip_chain,
        require_genesis=require_genesis,
    )
    try:
        with _file_errors(log), ExitStack() as stack:
            piped = str(log) == "-"
            verifier.verify(sys.stdin.buffer if piped else stack.enter_context(log.open("rb")))
    except Broken as broken:
        if broken.line:
            event = json.dumps(shorten(verifier.event, SHOWN_CHARACTERS), ensure_ascii=False)
            say(f"FAILED at line {broken.line} (event {event})")
            say(f"  reason: {shorten(broken.reason, SHOWN_CHARACTERS)}")
            say(f"  events verified before failure: {verifier.events}")
        else:
            say(f"FAILED: {broken.reason}")
        if broken.hint:
            say(f"  hint: {broken.hint}")
        raise typer.Exit(1) from None
    for warning in verifier.warnings:
        say(f"warning: {warning}", err=True)
    say(
        f"OK: {verifier.events} events verified "
        f"({verifier.links} chain links, {verifier.signatures} signatures checked)"
    )


@app.command()
def keygen(
    pubkey: Annotated[
        Path | None, _file_option("Add the public key to this JWKS, for `verify --pubkey`.")
    ] = None,
) -> None:
    """Make a signing key, and print it as two lines for .env."""
    import secrets

    from forge_shared.audit.documents import KEY_VARIABLE, KID_VARIABLE, KeySet
    from forge_shared.audit.signing import Signer, generate_key
    from forge_shared.jsontext import to_json

    key, kid = generate_key(), f"forge-audit-{secrets.token_hex(4)}"
    new = KeySet.of([Signer(key, kid).public_key])
    if pubkey:
        earlier = _load(pubkey, dict[str, Any], "a JWKS") if pubkey.exists() else {"keys": []}
        if not isinstance(earlier.get("keys"), list):
            fail(f"{pubkey} is not a JWKS: it has no list of `keys`")
        _save(pubkey, earlier | {"keys": [*earlier["keys"], *new.keys]})
    else:
        say(f"Public key, for `forge audit verify --pubkey`: {to_json(new)}", err=True)
    say(f"{KEY_VARIABLE}={key}")
    say(f"{KID_VARIABLE}={kid}")


def _print_exact(lines: Sequence[str]) -> None:
    """Byte for byte, except on a terminal, which would obey some characters."""
    if sys.stdout.isatty():
        for line in lines:
            say(line)
    else:
        typer.echo("".join(line + "\n" for line in lines).encode(), nl=False)


def _print_readable(lines: Sequence[str], *, hide_polls: bool = False) -> None:
    for line in map(json.loads, lines):
        fields = line.get("fields", {})
        if hide_polls and line["event"] == "auth_verify" and fields.get("path") == "/audit":
            continue
        shown = [(name, line[name]) for name in SHOWN_KEYS if name in line] + [*fields.items()]
        pairs = (f"{_word(name)}={_word(value)}" for name, value in shown if value != "")
        say(" ".join([line["ts"], _word(line["event"]), *pairs]))


def _word(value: object) -> str:
    """Quoted if it could pass for more than one value."""
    if isinstance(value, str) and not any(c in value for c in ' "='):
        return shorten(value, SHOWN_CHARACTERS)
    if isinstance(value, str):
        return json.dumps(shorten(value, SHOWN_CHARACTERS), ensure_ascii=False)
    return shorten(json.dumps(value, ensure_ascii=False, separators=(",", ":")), SHOWN_CHARACTERS)


def _load_keys(path: Path) -> "KeyRing":
    from forge_shared.audit.documents import KeySet
    from forge_shared.audit.signing import KeyRing

    keys = _load(path, KeySet, "a JWKS").public_keys()
    if not keys:
        fail(f"{path} holds no Ed25519 key; leave out --pubkey if the chain is not signed")
    try:
        return KeyRing(keys)
    except ValueError:
        fail(f"{path} has a key whose `x` is not 32 bytes in base64url")


def _load(path: Path, shape: type[T], what: str) -> T:
    from forge_shared.jsontext import parse_json

    with _file_errors(path), path.open("rb") as file:
        data = file.read(MAX_DOCUMENT_BYTES + 1)
    if len(data) > MAX_DOCUMENT_BYTES:
        fail(f"{path} is not {what}: it is larger than {MAX_DOCUMENT_BYTES} bytes")
    try:
        return parse_json(data.decode("utf-8-sig"), shape)
    except ValueError as error:
        fail(f"{path} is not {what}, as JSON in UTF-8: {error}")


def _save(path: Path, document: object) -> None:
    from forge_shared.jsontext import to_json

    with _file_errors(path):
        path.write_text(to_json(document) + "\n", encoding="utf-8")


@contextmanager
def _file_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except BlockingIOError:
        fail(f"{path}: another process is writing it; try again when that has ended")
    except OSError as error:
        fail(f"{path}: {error.strerror or error}")
