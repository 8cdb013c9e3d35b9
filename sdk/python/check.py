"""Puts the verifier behind the interface of "qifeng vectors check --exec", which docs/reviewers/vectors.md describes."""

import json
import sys
from base64 import b64decode, b64encode
from functools import cache
from typing import Any

from bankv1.answer import Expected, verify_response
from bankv1.errors import Refused, check
from bankv1.request import Gateway, sign
from bankv1.sm import PrivateKey, PublicKey
from bankv1.stream import Ended, Stream

Json = dict[str, Any]

STATUS = {"malformed_request": 400, "wrong_authority": 421, "too_large": 413, "unavailable": 503}


@cache
def private_key(scalar: str) -> PrivateKey:
    return PrivateKey(int(scalar, 16))


def public_keys(keys: list[Json]) -> list[PublicKey]:
    return [PublicKey(bytes.fromhex(key.pop("public_key")), **key) for key in keys]


def expected(given: Json) -> Expected:
    return Expected(
        public_keys(given["bank_keys"]), given["app_id"], bytes.fromhex(given["request_digest"]),
        private_key(given["private_key"]) if "private_key" in given else None,
        given.get("require_encryption", False), given.get("task_id"), given.get("resume_after"))


def answer_key_id(given: Json, answer: Json) -> None:
    answer["key_id"] = PublicKey(bytes.fromhex(given["public_key"])).id


def answer_sign(given: Json, answer: Json) -> None:
    headers, digest = sign(given["method"], given["target"], given["headers"], given["body"], given["app_id"],
                           private_key(given["private_key"]), given.get("also_sign", ()))
    answer.update(headers=headers, request_digest=digest.hex())


def answer_request(given: Json, answer: Json) -> None:
    def read_body() -> bytes:
        given["now"] += given.get("body_takes", 0)
        return bytes(given["body"])

    def use_nonce(app: str, nonce: str) -> bool:
        check(not given.get("store_down"), "unavailable", "the store does not answer")
        return (app, nonce) not in given.get("used_nonces", {}).items()

    apps = {app: public_keys(keys) for app, keys in given["apps"].items()}
    gateway = Gateway(given["authority"], apps, given["max_body"], use_nonce, lambda: int(given["now"]))
    try:
        answer["request_digest"] = gateway.admit(given["method"], given["target"], given["headers"], read_body).hex()
    except Refused as refusal:
        answer["status"] = STATUS.get(refusal.kind, 401)
        raise


def answer_response(given: Json, answer: Json) -> None:
    head, body = verify_response(given["status"], given["headers"], given["body"], expected(given))
    answer.update(status=head["status"], headers=head["headers"], body=b64encode(body).decode())


def answer_stream(given: Json, answer: Json) -> None:
    body, events, end = given["body"], answer.setdefault("events", []), "complete"
    size = given.get("chunk", len(body) + 1)
    stream = Stream((body[start:start + size] for start in range(0, len(body), size)), expected(given))
    try:
        for event in stream:
            answer["cursor"] = event.cursor or answer.get("cursor", "")
            if "withheld" not in event.meta:
                events.append({"event": event.meta.get("event", ""), "id": event.cursor or event.meta.get("id", ""),
                               "data": b64encode(event.data).decode()})
    except Ended as ending:
        end = ending.kind
    answer.update(end=end, headers=stream.headers)


KINDS = {"key_id": answer_key_id, "sign": answer_sign, "request": answer_request, "response": answer_response,
         "stream": answer_stream}


def main() -> None:
    for line in sys.stdin.buffer:
        question = json.loads(line)
        given: Json = {"method": "", "target": "", "app_id": "", "headers": [], **question["input"]}
        given["body"] = b64decode(given.get("body", ""))
        answer: Json = {}
        try:
            check(question["kind"] in KINDS, "unsupported", "the Python verifier has no such kind")
            KINDS[question["kind"]](given, answer)
        except Refused as refusal:
            answer.update(error=refusal.kind, detail=str(refusal))
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
