"""Section 6: a stream, verified as it arrives."""

import re
from dataclasses import dataclass
from typing import Iterable, Iterator

from .answer import Expected, content_key, read_head, verify_seal
from .errors import Refused, check
from .records import MAX_RECORD, META, SUMMARY, Record, parse, unbase64
from .sm import open_gcm, sm3

MAX_PAYLOAD = 16 << 20
MAX_FRAME = MAX_PAYLOAD * 4 // 3 + 3 * MAX_RECORD  # a payload in base64, two records, and some to spare
TASK = {"task_id", "task_epoch", "task_event_seq"}


def require_utf8(data: bytes) -> None:
    try:
        data.decode()
    except UnicodeDecodeError:
        raise Refused("malformed", "text is not valid UTF-8") from None


def lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    line, after_cr = bytearray(), False
    for chunk in filter(None, chunks):
        for piece in chunk[after_cr and chunk.startswith(b"\n"):].splitlines(keepends=True):
            line += piece.rstrip(b"\r\n")
            check(len(line) <= MAX_FRAME, "too_large", "a line is over the limit")
            if piece.endswith((b"\r", b"\n")):
                yield bytes(line)
                line.clear()
        after_cr = chunk.endswith(b"\r")


def frames(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Gives each frame's type and joined data, by the WHATWG rules."""
    kind, data = b"", bytearray()
    for n, line in enumerate(lines(chunks)):
        require_utf8(line)
        line = line if n else line.removeprefix("\ufeff".encode())
        field, _, value = line.partition(b":")
        if field == b"event":
            kind = value.removeprefix(b" ")
        elif field == b"data":
            data += value.removeprefix(b" ") + b"\n"
            check(len(data) <= MAX_FRAME, "too_large", "a frame is over the limit")
        elif not line:
            if data:
                yield kind, bytes(data[:-1])
            kind, data = b"", bytearray()


@dataclass
class Event:
    meta: Record
    data: bytes

    @property
    def cursor(self) -> str | None:
        return "{task_epoch}-{task_event_seq}".format_map(self.meta) if "task_id" in self.meta else None


class Ended(Refused):
    """The bank sealed an ending other than "complete". The kind is its reason."""


class Stream:
    """Iterating gives only events that a verified seal covers, and stops without an error only at a sealed "complete"."""

    def __init__(self, chunks: Iterable[bytes], expected: Expected) -> None:
        self.headers: dict[str, str] = {}  # the head's, once it is sealed
        self._expected, self._task_id, self._task_seq = expected, expected.task_id, expected.resume_after
        self._frames = frames(chunks)

    def __iter__(self) -> Iterator[Event]:
        source, self._frames = self._frames, iter(())  # so a second reading is truncated, and never a clean end
        head: Record = {}
        held: list[tuple[Record, bytes, bytes]] = []
        c0 = chain = b""
        key = reason = None
        count = run_frames = run_bytes = 0
        for kind, data in source:
            wanted = (b"bank.signed-event", b"bank.stream-completed") if head else (b"bank.stream-started",)
            check(kind in wanted, "malformed", "a frame has the wrong type")
            parts = re.fullmatch(rb"(?s)([^\n]*)\n(.*)\n([^\n]*)" if kind == b"bank.signed-event" else rb"(.*)()\n(.*)", data)
            if parts is None:
                raise Refused("malformed", "a frame has too few or too many lines")
            record, payload, seal = parts.groups()

            if kind == b"bank.stream-started":
                head = read_head(record, self._expected)
                check(head["status"] == 200, "malformed", "a stream's status is not 200")
                check(head.get("resume_after") == self._expected.resume_after, "task_order", "the stream starts elsewhere")
                c0 = chain = sm3(b"BANK-SSE-STARTED-v1\n", record)
            elif kind == b"bank.signed-event":
                count += 1
                meta, payload = read_event(record, payload, count)
                held.append((meta, c0 + record, payload))
                chain = sm3(b"BANK-SSE-EVENT-v1\n", chain, sm3(payload), record)
            else:
                summary = parse(SUMMARY, record)
                agrees = (summary["event_count"], summary["final_chain_hash"]) == (count, chain.hex())
                check(agrees, "broken_chain", "the summary is of other events")
                chain, reason = sm3(b"BANK-SSE-COMPLETED-v1\n", chain, record), summary["reason"]

            if seal == b"{}" and not reason:
                run_frames, run_bytes = run_frames + 1, run_bytes + len(data)
                check(run_frames <= 4096 and run_bytes <= 1 << 20, "too_large", "too much has come without a seal")
                continue
            verify_seal(seal, chain, self._expected.bank_keys)
            key, self.headers = key or content_key(head, self._expected), head["headers"]
            yield from [self._open(key, *event) for event in held]  # a list, so that all pass before any is released
            held, run_frames, run_bytes = [], 0, 0
            if reason == "complete":
                return
            if reason:
                raise Ended(reason, "the bank ended the stream early")
        raise Refused("truncated", "the stream was cut before its end")

    def _open(self, key: bytes | None, meta: Record, associated: bytes, payload: bytes) -> Event:
        if "task_id" in meta:
            check(self._task_id in (None, meta["task_id"]), "task_order", "an event is of another task")
            check(self._task_seq in (None, meta["task_event_seq"] - 1), "task_order", "a task's events have a gap or a repeat")
            self._task_id, self._task_seq = meta["task_id"], meta["task_event_seq"]
        if meta["payload_mode"] == "plaintext":
            check("withheld" in meta or not self._expected.require_encryption, "plaintext", "an event is not encrypted")
            return Event(meta, payload)
        if key is None:
            raise Refused("malformed", "there is ciphertext, but the head has no encryption")
        data = open_gcm(key, meta["stream_chunk_seq"], associated, payload)
        require_utf8(data)
        check(b"\r" not in data, "malformed", "a decrypted event has a CR")
        return Event(meta, data)


def read_event(record: bytes, payload: bytes, position: int) -> tuple[Record, bytes]:
    """Returns an event's meta, and the bytes of its payload that are hashed."""
    meta = parse(META, record)
    whole = (TASK <= meta.keys() and "id" not in meta) if TASK & meta.keys() else "resync" not in meta
    check(whole, "malformed", "a task's event has all three task members and no id, and no other has resync")
    check("withheld" not in meta or (meta["payload_mode"], payload) == ("plaintext", b""), "malformed", "bad withheld event")
    if meta["payload_mode"] == "ciphertext":
        payload = unbase64(payload)
    check(len(payload) <= MAX_PAYLOAD, "too_large", "a payload is over 16 MiB")
    check(meta["stream_chunk_seq"] == position, "broken_chain", "an event is missing, repeated or out of order")
    return meta, payload
