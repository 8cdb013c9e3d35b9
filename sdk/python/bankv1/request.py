"""Section 2: signing a request, and the gateway's checks of one."""

import base64
import re
import secrets
import time
from dataclasses import dataclass
from typing import Callable, Collection

from .errors import check
from .records import APP_ID, TOKEN, is_header_name, unbase64
from .sm import PrivateKey, PublicKey, find_key, sm3, verify

Headers = list[tuple[str, str]]  # as on the wire

MALFORMED = "malformed_request"
MCP = ("mcp-protocol-version", "mcp-method", "mcp-name")
OWN_LINE = "|".join(("host", "authorization", "bank-.*", *MCP))
MUST_LIST = ("accept|a2a-extensions|a2a-version|content-encoding|content-type|dpop|idempotency-key|last-event-id|origin|"
             "mcp-param-.*")
BANK = {"app-id": APP_ID, "key-id": "[0-9a-f]{32}", "timestamp": "0|[1-9][0-9]*", "nonce": "[0-9a-f]{32}",
        "body-digest": "[0-9a-f]{64}"}
BAD_PATH = r"//|[\\;]|/\.\.?(/|\Z)|%(?![0-9a-f]{2})|%([01].|7f|2[35ef]|3[abf]|5c)"


def fold(headers: Headers) -> dict[str, list[str]]:
    folded: dict[str, list[str]] = {}
    for name, value in headers:
        folded.setdefault(name.lower(), []).append(value.strip(" \t"))
    return folded


def authority(host: str) -> str:
    return re.sub(r":(80|443)\Z", "", host.lower())


def cover(method: str, target: str, folded: dict[str, list[str]]) -> tuple[dict[str, str], bytes]:
    """Applies the rules of form. Returns the headers that feed the base, and the base."""
    path, _, query = target.partition("?")
    check(re.fullmatch(TOKEN, method), MALFORMED, "the method is not a token")
    check(re.fullmatch('/[!"$-~]*', target) and not re.search(BAD_PATH, path.lower()), MALFORMED, "the target is ambiguous")

    listed = folded["bank-signed-headers"][0].split(";") if "bank-signed-headers" in folded else []
    check(listed == sorted(set(listed)), MALFORMED, "the list of headers is not strictly ascending")
    for name in listed:
        check(is_header_name(name, f"content-length|{OWN_LINE}") and name in folded, MALFORMED, f"{name!r} may not be listed")
    h = {}
    for name, values in folded.items():
        check(name in listed or not re.fullmatch(MUST_LIST, name), MALFORMED, f"{name!r} must be listed")
        if name in listed or re.fullmatch(OWN_LINE, name):
            h[name] = values[0]
            well_formed = len(values) == 1 and re.fullmatch("[ -~]*" if name in listed else "[ -~]+", h[name])
            check(well_formed, MALFORMED, f"{name!r} is repeated, empty or not printable ASCII")
    for name in ",".join(folded.get("connection", [])).lower().split(","):
        name = name.strip(" \t")
        check(name not in listed and not re.fullmatch(OWN_LINE, name), MALFORMED, "Connection names a signed header")
    for name, form in BANK.items():
        check(re.fullmatch(form, h.get(f"bank-{name}", "")), MALFORMED, f"bank-{name} is missing or malformed")
    check(authority(h.get("host", "")), MALFORMED, "there is no host")
    check("authorization" not in h or re.fullmatch(f"{TOKEN} [!-~]+", h["authorization"]), MALFORMED, "bad Authorization")

    scheme, _, token = h.get("authorization", "").partition(" ")
    lines = [("@authority", authority(h["host"])), ("@method", method), ("@path", path), ("@query", "?" + query),
             *((name, h[f"bank-{name}"]) for name in BANK),
             ("token-scheme", scheme.lower()), ("token-digest", sm3(token.encode()).hex()),
             *((name, h.get(name, "")) for name in MCP),
             ("signed-headers", ";".join(listed)), *((name, h[name]) for name in listed)]
    return h, b"BANK-REQUEST-v1\n" + "".join(f"{name}:{value}\n" for name, value in lines).encode()


def sign(method: str, target: str, headers: Headers, body: bytes, app_id: str, key: PrivateKey,
         also_sign: Collection[str] = ()) -> tuple[dict[str, str], bytes]:
    """Returns the signed headers to send, and the request digest."""
    folded = {name: values for name, values in fold(headers).items() if not name.startswith("bank-")}
    for name in folded.keys() & {"accept", "a2a-extensions"}:
        folded[name] = [", ".join(folded[name]).strip(" ")]
    if listed := sorted(name for name in folded if name in also_sign or re.fullmatch(MUST_LIST, name)):
        folded["bank-signed-headers"] = [";".join(listed)]
    for name, value in zip(BANK, (app_id, key.public.id, str(int(time.time())), secrets.token_hex(16), sm3(body).hex())):
        folded[f"bank-{name}"] = [value]
    covered, base = cover(method, target, folded)
    return covered | {"bank-signature": base64.b64encode(key.sign(base)).decode()}, sm3(base)


@dataclass
class Gateway:
    authority: str
    apps: dict[str, list[PublicKey]]
    max_body: int
    use_nonce: Callable[[str, str], bool]  # records an app's nonce and says whether it was new, or refuses as "unavailable"
    clock: Callable[[], int]  # Unix milliseconds
    window: int = 300

    def admit(self, method: str, target: str, headers: Headers, read_body: Callable[[], bytes]) -> bytes:
        """Makes the checks in the profile's order, and returns the request digest."""
        h, base = cover(method, target, fold(headers))
        signature = unbase64(h.get("bank-signature", ""), MALFORMED)
        check(len(signature) == 64, MALFORMED, "the signature is not 64 bytes")
        check(authority(h["host"]) == self.authority, "wrong_authority", "the request is for another host")
        key = find_key(self.apps.get(h["bank-app-id"], []), h["bank-key-id"], self.clock(), "unknown_key")
        self.check_time(h["bank-timestamp"])
        check(verify(key, base, signature), "bad_signature", "the signature does not verify")
        body = read_body()
        check(len(body) <= self.max_body, "too_large", "the body is over the limit")
        check(sm3(body).hex() == h["bank-body-digest"], "body_mismatch", "the body is not the signed one")
        self.check_time(h["bank-timestamp"])
        check(self.use_nonce(h["bank-app-id"], h["bank-nonce"]), "replayed", "the nonce has been used")
        return sm3(base)

    def check_time(self, timestamp: str) -> None:
        fresh = len(timestamp) < 20 and abs(int(timestamp) - self.clock() // 1000) <= self.window
        check(fresh, "stale_timestamp", "the timestamp is outside the window")
