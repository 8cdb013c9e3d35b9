"""Section 1: the primitives. SM3 and SM4 are OpenSSL's. SM2 and GCM are written out, and are not constant-time."""

import hashlib
import hmac
import secrets
from dataclasses import dataclass
from functools import lru_cache

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from .errors import check

# The curve of GB/T 32918.5 is y^2 = x^3 + Ax + B over the integers modulo P, and has N points.
P = 0xFFFFFFFE_FFFFFFFF_FFFFFFFF_FFFFFFFF_FFFFFFFF_00000000_FFFFFFFF_FFFFFFFF
A = P - 3
B = 0x28E9FA9E_9D9F5E34_4D5A9E4B_CF6509A7_F39789F5_15AB8F92_DDBCBD41_4D940E93
N = 0xFFFFFFFE_FFFFFFFF_FFFFFFFF_FFFFFFFF_7203DF6B_21C6052B_53BBF409_39D54123
GX = 0x32C4AE2C_1F198119_5F990446_6A39C994_8FE30BBF_F2660BE1_715A4589_334C74C7
GY = 0xBC3736A2_F4F6779C_59BDCEE3_6B692153_D0A9877C_C62A4740_02DF32E5_2139F0A0
USER_ID = b"1234567812345678"

Point = tuple[int, int, int]  # (x, y, z) stands for (x/z, y/z), which spares a division at each step
G, INFINITY = (GX, GY, 1), (0, 1, 0)


def sm3(*parts: bytes) -> bytes:
    return hashlib.new("sm3", b"".join(parts)).digest()


def number(data: bytes) -> int:
    return int.from_bytes(data, "big")


def padded(*numbers: int, size: int = 32) -> bytes:
    return b"".join(n.to_bytes(size, "big") for n in numbers)


def add(p: Point, q: Point) -> Point:
    """The chord and tangent rule. The line's slope is rise / run."""
    if p[2] == 0 or q[2] == 0:
        return q if p[2] == 0 else p
    x1, y1, x2, y2, z = p[0] * q[2] % P, p[1] * q[2] % P, q[0] * p[2] % P, q[1] * p[2] % P, p[2] * q[2] % P
    if x1 == x2 and y1 != y2:
        return INFINITY
    rise, run = (3 * (x1 * x1 - z * z) % P, 2 * y1 * z % P) if x1 == x2 else (y2 - y1, x2 - x1)  # as A is -3
    square = run * run % P
    cube, x3 = square * run % P, (rise * rise * z - (x1 + x2) * square) % P
    return x3 * run % P, (rise * (x1 * square - x3) - y1 * cube) % P, cube * z % P


def combine(s: int, t: int = 0, q: Point = INFINITY) -> tuple[int, int] | None:
    """Returns sG + tQ as x and y, or None for the point at infinity."""
    total, terms = INFINITY, (INFINITY, G, q, add(G, q))
    for bit in reversed(range(256)):
        total = add(add(total, total), terms[(s >> bit & 1) + 2 * (t >> bit & 1)])
    x, y, z = total
    return (x * pow(z, -1, P) % P, y * pow(z, -1, P) % P) if z else None


def read_point(data: bytes, kind: str) -> Point:
    x, y = number(data[1:33]), number(data[33:])
    check(len(data) == 65 and data[0] == 4 and x < P and y < P, kind, "a point is not 0x04 || X || Y")
    check((y * y - x**3 - A * x - B) % P == 0, kind, "a point is not on the curve")
    return x, y, 1


@dataclass(frozen=True)
class PublicKey:
    encoded: bytes  # 0x04 || X || Y
    not_before: int = 0  # Unix milliseconds
    not_after: int = 2**63

    def __post_init__(self) -> None:
        read_point(self.encoded, "bad_key")

    @property
    def id(self) -> str:
        return sm3(self.encoded)[:16].hex()

    def digest(self, message: bytes) -> int:
        z = sm3(padded(8 * len(USER_ID), size=2), USER_ID, padded(A, B, GX, GY), self.encoded[1:])
        return number(sm3(z, message))


def find_key(keys: list[PublicKey], key_id: str, now: int, kind: str) -> PublicKey:
    valid = [key for key in keys if key.id == key_id and key.not_before <= now <= key.not_after]
    check(valid, kind, f"the key {key_id} is unknown, or is not valid now")
    return valid[0]


@lru_cache(maxsize=1024)  # the seals of one tree share a signature
def verify(key: PublicKey, message: bytes, signature: bytes) -> bool:
    """GB/T 32918.2, section 7."""
    r, s = number(signature[:32]), number(signature[32:])
    if not (len(signature) == 64 and 0 < r < N and 0 < s < N and (r + s) % N):
        return False
    point = combine(s, (r + s) % N, read_point(key.encoded, "bad_key"))
    return point is not None and (key.digest(message) + point[0]) % N == r


class PrivateKey:
    def __init__(self, scalar: int) -> None:
        check(0 < scalar < N - 1, "bad_key", "a private key is out of range")
        self.scalar, self.public = scalar, PublicKey(b"\x04" + padded(*combine(scalar) or ()))

    def sign(self, message: bytes) -> bytes:
        """GB/T 32918.2, section 6."""
        while True:
            k = secrets.randbelow(N)
            if point := combine(k):
                r = (self.public.digest(message) + point[0]) % N
                s = (k - r * self.scalar) * pow(1 + self.scalar, -1, N) % N
                if r and s and r + k != N:
                    return padded(r, s)

    def unwrap(self, wrapped: bytes) -> bytes:
        """GB/T 32918.4, section 7, for a message of 16 bytes. The curve's cofactor is 1."""
        c1, c3, c2 = read_point(wrapped[:65], "decryption"), wrapped[65:97], wrapped[97:]
        shared = padded(*combine(0, self.scalar, c1) or ())
        mask = number(sm3(shared, padded(1, size=4))[:16])
        key = padded(number(c2) ^ mask, size=16)
        check(mask and hmac.compare_digest(sm3(shared[:32], key, shared[32:]), c3), "decryption", "the key does not unwrap")
        return key


def ghash(h: int, data: bytes) -> int:
    """NIST SP 800-38D, sections 6.3 and 6.4."""
    total = 0
    for start in range(0, len(data), 16):
        x, v, total = total ^ number(data[start:start + 16]), h, 0
        for bit in reversed(range(128)):
            total ^= v * (x >> bit & 1)
            v = v >> 1 ^ (0xE1 << 120) * (v & 1)
    return total


def open_gcm(key: bytes, nonce: int, associated: bytes, sealed: bytes) -> bytes:
    """NIST SP 800-38D, section 7.2, with a nonce of 12 bytes and a tag of 16."""
    def counted(first: int, data: bytes) -> bytes:
        return Cipher(algorithms.SM4(key), modes.CTR(padded(first, size=16))).encryptor().update(data)

    text, tag = sealed[:-16], sealed[-16:]
    blocks = b"".join(part + bytes(-len(part) % 16) for part in (associated, text))
    digest = ghash(number(counted(0, bytes(16))), blocks + padded(8 * len(associated), 8 * len(text), size=8))
    check(hmac.compare_digest(counted(nonce << 32 | 1, padded(digest, size=16)), tag), "decryption", "the tag is wrong")
    return counted(nonce << 32 | 2, text)
