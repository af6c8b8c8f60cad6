"""python -m chaos"""

import argparse
import os
import shutil
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

from chaos.checker import check
from chaos.evidence import Evidence
from chaos.report import figures
from chaos.run import Plan, run

MAX_SHOWN = 40


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m chaos",
        description="Run 3 API nodes and 3 workers under faults, then check the promise.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--seed", type=int, default=1, help="chooses the calls and the faults")
    parser.add_argument("--calls", type=positive, default=10_000, help="gated calls, at least")
    parser.add_argument("--faults", type=positive, default=210, help="process and Redis faults")
    parser.add_argument("--minutes", type=positive, default=30, help="fail if it takes longer")
    options = parser.parse_args()
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if not program:
        parser.error("this needs redis-server or valkey-server on PATH")
    # As an exception, so that every child process is ended on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    folder = Path(tempfile.mkdtemp(prefix="forge-chaos-"))
    print(f"Seed {options.seed}. Evidence and logs go to {folder}", flush=True)
    env = {name: value for name, value in os.environ.items() if name == "PYTHONPATH"}
    plan = Plan(options.seed, options.calls, options.faults, options.minutes * 60, env=env)
    try:
        run(plan, program, folder, partial(print, flush=True))
    except KeyboardInterrupt:
        return 130

    evidence = Evidence.read(folder)
    for name, value in figures(evidence).items():
        print(f"{name}: {value}")
    violations = check(evidence)
    for rule, detail in violations[:MAX_SHOWN]:
        print(f"VIOLATION, {rule}: {detail}")
    print(f"{len(violations)} violations. The evidence is in {folder}")
    return 1 if violations else 0


sys.exit(main())
