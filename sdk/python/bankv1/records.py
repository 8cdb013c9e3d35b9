"""Section 1: base64 and records. Each record's shape is its table in the profile."""

import base64
import json
import re
from typing import Any, Callable

from .errors import Refused, check

Record = dict[str, Any]
Rule = Callable[[Any], object]

MAX_RECORD = 2048
APP_ID = r"[A-Za-z0-9._-]{1,64}"
TOKEN = r"[A-Za-z0-9!#$%&'*+.^_`|~-]+"
HOP_BY_HOP = r"connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade"


def unbase64(text: str | bytes, kind: str = "malformed") -> bytes:
    try:
        data = base64.b64decode(text)
    except ValueError:
        raise Refused(kind, "bad base64") from None
    check(base64.b64encode(data) == (text.encode() if isinstance(text, str) else text), kind, "base64 is not canonical")
    return data


def canonical(record: Record) -> bytes:
    """RFC 8785, for what a record may hold."""
    return json.dumps(record, sort_keys=True, separators=(",", ":")).encode()


def text(pattern: str) -> Rule:
    return lambda value: isinstance(value, str) and re.fullmatch(pattern, value)


def hex_of(size: int) -> Rule:
    return text(f"[0-9a-f]{{{2 * size}}}")


def base64_of(fits: Callable[[bytes], bool]) -> Rule:
    return lambda value: isinstance(value, str) and fits(unbase64(value))


def integer(least: int = 0, most: int = 2**53 - 1) -> Rule:
    return lambda value: type(value) is int and least <= value <= most


def true(value: Any) -> bool:
    return value is True


def shape(optional: dict[str, Rule] | None = None, **required: Rule) -> Rule:
    rules = required | (optional or {})
    return lambda value: (isinstance(value, dict) and required.keys() <= value.keys() <= rules.keys()
                          and all(rules[name](member) for name, member in value.items()))


def is_header_name(name: str, banned: str) -> bool:
    return bool(re.fullmatch(TOKEN, name)) and name == name.lower() and not re.fullmatch(f"{HOP_BY_HOP}|{banned}", name)


def headers(value: Any) -> bool:
    return isinstance(value, dict) and all(
        is_header_name(name, "content-length|content-encoding|set-cookie") and text("[ -~]*")(line)
        for name, line in value.items())


NAME = text("[ -~]+")
SEAL = shape(
    chain_hash=hex_of(32), index=integer(), key_id=hex_of(16), path=base64_of(lambda path: len(path) % 32 == 0),
    signature=base64_of(lambda signature: len(signature) == 64), signed_at=integer(), size=integer(1, 4096))
ENCRYPTION = shape(
    key_commitment=hex_of(32), key_id=hex_of(16), wrapped_key=base64_of(lambda key: len(key) == 113 and key[0] == 4))
HEAD = shape(
    app_id=text(APP_ID), headers=headers, request_digest=hex_of(32), response_id=hex_of(16), status=integer(200, 599),
    suite=NAME, version=integer(), optional=dict(encryption=ENCRYPTION, resume_after=integer(1)))
META = shape(
    payload_mode=text("plaintext|ciphertext"), stream_chunk_seq=integer(),
    optional=dict(event=text(r"(?!message\Z)[ -~]+"), id=NAME, withheld=true,
                  resync=true, task_epoch=hex_of(8), task_event_seq=integer(1), task_id=NAME))
SUMMARY = shape(
    event_count=integer(), final_chain_hash=hex_of(32), reason=text("complete|upstream_error|denied|expired|limit|unavailable"))


def parse(rule: Rule, data: bytes) -> Record:
    check(len(data) <= MAX_RECORD, "malformed", "a record is over 2,048 bytes")
    try:
        record: Record = json.loads(data)
    except (ValueError, RecursionError):
        raise Refused("malformed", "a record is not JSON") from None
    check(rule(record), "malformed", "a record has a missing, unknown or invalid member")
    check(canonical(record) == data, "malformed", "a record is not in canonical form")  # nor is one that repeats a member
    return record
