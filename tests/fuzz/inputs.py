"""Seeded inputs. `FUZZ_ROUNDS=50000 FUZZ_SEED=2 pytest tests/fuzz` looks further."""

import os
import random

# Read on import, before the tests' environment is emptied.
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1000"))
SEED = os.environ.get("FUZZ_SEED", "1")

FRAGMENTS = [
    *"\0\t\n\r \"'\\/{}[]():,;=&?#@%*!|>-+._$~`0",
    *("\r\n", "\ufeff", "\u00a0", "\u202e", "\u200b", "\u212a", "\u0663", "\u00b2", "é", "𝄞"),
    *("\\u0000", "\\ud800", "%00", "%ff", "\x1b[2J", "null", "true", "NaN", ".inf", "1e999", "-1"),
    *("<<: ", "&a ", "*a", "- ", ": ", "---\n", "2026-13-45", "9" * 30, "9" * 5000, "[" * 100),
]
LEAVES = [None, True, False, 0, -1, 1.5, 2**64, 1e308, "", " ", "x", "5m", "a@b.example", [], {}]


def mutants(*samples, share=1):
    """Bytes that are a few slips away from one of the samples."""
    dice = random.Random(SEED)
    for _ in range(int(ROUNDS * share)):
        data = bytearray(dice.choice(samples).encode())
        for _ in range(dice.choice([1, 1, 2, 4])):
            start, origin = dice.randint(0, len(data)), dice.randint(0, len(data))
            fragment = dice.choice(FRAGMENTS).encode()
            put = [b"", fragment, fragment, dice.randbytes(1), data[origin : origin + 12]]
            data[start : start + dice.choice([0, 0, 1, 1, 6])] = dice.choice(put)
        yield bytes(data)


def texts(*samples, share=1):
    return (data.decode(errors="ignore") for data in mutants(*samples, share=share))


def reshaped(sample, share=1):
    """The JSON value, with one part of it replaced by something of another shape."""
    dice = random.Random(SEED)

    def change(value):
        if value and isinstance(value, dict) and dice.random() < 0.9:
            name = dice.choice(list(value))
            return value | {name: change(value[name])}
        if value and isinstance(value, list) and dice.random() < 0.9:
            at = dice.randrange(len(value))
            return [*value[:at], change(value[at]), *value[at + 1 :]]
        leaf = dice.choice(dice.choice([LEAVES, FRAGMENTS]))
        return dice.choice([leaf, leaf, [leaf], {"x": leaf}, [value], f"{value}{leaf}"])

    return (change(sample) for _ in range(int(ROUNDS * share)))


def survivors(parse, inputs, refusal=()):
    """Pairs of an input and what it gave. Any error but the parser's own refusal is a failure."""
    parsed = []
    for given in inputs:
        try:
            parsed.append((given, parse(given)))
        except refusal:
            continue
        except Exception as error:
            error.add_note(f"for the input {given!r}")
            raise
    assert parsed, "nothing got past the parser's first checks"
    return parsed
