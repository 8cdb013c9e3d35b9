"""Sections 3, 4, 5 and 7: seals, the head, the content key, and whole responses."""

import time
from dataclasses import dataclass

from .errors import Refused, check
from .records import HEAD, SEAL, Record, canonical, parse, unbase64
from .request import Headers, fold
from .sm import PrivateKey, PublicKey, find_key, open_gcm, sm3, verify


@dataclass
class Expected:
    """Whom a partner trusts, and what it asked."""
    bank_keys: list[PublicKey]
    app_id: str
    request_digest: bytes
    decryption_key: PrivateKey | None = None
    require_encryption: bool = False
    task_id: str | None = None
    resume_after: int | None = None


def climb(chain_hash: bytes, index: int, size: int, path: bytes) -> bytes:
    """Returns the tree's root: RFC 9162, section 2.1.3.2."""
    check(index < size, "bad_seal", "the index is outside the tree")
    node = sm3(b"\x00", chain_hash)
    while size > 1:
        if index ^ 1 < size:  # a last node without a sibling is lifted as it is
            check(path, "bad_seal", "the path is too short")
            sibling, path = path[:32], path[32:]
            node = sm3(b"\x01", sibling, node) if index % 2 else sm3(b"\x01", node, sibling)
        index, size = index // 2, (size + 1) // 2
    check(not path, "bad_seal", "the path is too long")
    return node


def verify_seal(record: bytes, chain_hash: bytes, bank_keys: list[PublicKey]) -> None:
    seal = parse(SEAL, record)
    check(seal["chain_hash"] == chain_hash.hex(), "broken_chain", "the seal is over other content")
    key = find_key(bank_keys, seal["key_id"], time.time_ns() // 10**6, "untrusted_key")
    root = climb(chain_hash, seal["index"], seal["size"], unbase64(seal["path"]))
    statement = canonical({"key_id": key.id, "root": root.hex(), "signed_at": seal["signed_at"], "size": seal["size"]})
    check(verify(key, b"BANK-SEAL-v1\n" + statement, unbase64(seal["signature"])), "bad_seal", "the signature does not verify")


def read_head(record: bytes, expected: Expected) -> Record:
    head = parse(HEAD, record)
    check((head["suite"], head["version"]) == ("SM2-SM3-SM4GCM", 1), "unsupported", "another suite or version")
    check(head["app_id"] == expected.app_id, "wrong_request", "the answer is for another app")
    check(head["request_digest"] == expected.request_digest.hex(), "wrong_request", "the answer is to another request")
    return head


def content_key(head: Record, expected: Expected) -> bytes | None:
    """Only for a head that a verified seal covers, so that nobody else chooses what the private key is used on."""
    if "encryption" not in head:
        return None
    encryption, ours = head["encryption"], expected.decryption_key
    if ours is None or ours.public.id != encryption["key_id"]:
        raise Refused("decryption", "the answer is encrypted to another key")
    key = ours.unwrap(unbase64(encryption["wrapped_key"]))
    commitment = sm3(b"BANK-KEY-v1\n", bytes.fromhex(head["response_id"]), key)
    check(commitment.hex() == encryption["key_commitment"], "decryption", "the key does not match its commitment")
    return key


def verify_response(status: int, headers: Headers, body: bytes, expected: Expected) -> tuple[Record, bytes]:
    """Returns the sealed head, whose headers alone count, and the content."""
    folded = fold(headers)
    check("bank-head" in folded and "bank-seal" in folded, "unsealed", "the answer has no seal")
    record, seal = (unbase64(", ".join(folded[name])) for name in ("bank-head", "bank-seal"))
    head = read_head(record, expected)
    check("resume_after" not in head, "malformed", "only a stream has resume_after")
    check(head["status"] == status, "broken_chain", "the status is not the sealed one")
    check(len(body) <= 64 << 20, "too_large", "the body is over 64 MiB")
    c0 = sm3(b"BANK-RESPONSE-v1\n", record)
    verify_seal(seal, sm3(b"BANK-BODY-v1\n", c0, sm3(body)), expected.bank_keys)
    if key := content_key(head, expected):
        body = open_gcm(key, 0, c0, body)
        check(body, "malformed", "an empty body is encrypted")
    else:
        check(not (expected.require_encryption and status < 400 and body), "plaintext", "the answer is not encrypted")
    return head, body
