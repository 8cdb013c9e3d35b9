#!/usr/bin/env bash
# Checks one BANK v1 seal (profile.md, section 3) with bash and OpenSSL 3 alone.
# Exits 0 if the key sealed that chain hash, 1 if not, and 2 on wrong usage.
# Whether the key was the bank's, and valid at the time, is for you to know.
set -euo pipefail
export LC_ALL=C

fail() { echo "$2" >&2; exit "$1"; }
bytes() { local i escaped=; for ((i = 0; i < ${#1}; i += 2)); do escaped+="\\x${1:i:2}"; done; printf %b "$escaped"; }
hex() { local c; while IFS= read -r -d '' -n 1 c; do printf %02x "'$c"; done; }
unbase64() { printf %s "$1" | openssl base64 -d -A | hex; }
sm3() { local line; line=$(bytes "$1" | openssl dgst -sm3 -r); echo "${line:0:64}"; }
der() { printf '%s%02x%s' "$1" $((${#2} / 2)) "$2"; }
integer() {
  local n=$1
  while [[ $n == 00?* ]]; do n=${n:2}; done
  [[ $n == [0-7]* ]] || n=00$n
  der 02 "$n"
}

(($# == 3)) || fail 2 "usage: $0 BANK.pub.pem CHAIN_HASH SEAL_RECORD"
key=$1 chain_hash=$2 seal=$3
sm2_key=3059301306072a8648ce3d020106082a811ccf5501822d034200 # what comes before the point
info=$(openssl pkey -pubin -in "$key" -outform DER | hex) || info=
[[ $info == "$sm2_key"* ]] || fail 2 "$key holds no uncompressed SM2 public key in PEM"

# Base64 re-encodes to itself only if the bits that its padding leaves over are zero.
digit='[A-Za-z0-9+/]'
number='(0|[1-9][0-9]{0,15})' base64="\"(($digit{4})*(${digit}[AQgw]==|$digit{2}[AEIMQUYcgkosw048]=)?)\""
form='^[{]"chain_hash":"([0-9a-f]{64})","index":'$number',"key_id":"([0-9a-f]{32})","path":'$base64
form+=',"signature":'$base64',"signed_at":'$number',"size":'$number'[}]$'
[[ ${#seal} -le 2048 && $seal =~ $form ]] || fail 1 "bad seal: it is not a seal record in canonical form"
sealed=${BASH_REMATCH[1]} index=${BASH_REMATCH[2]} key_id=${BASH_REMATCH[3]} signed_at=${BASH_REMATCH[10]} size=${BASH_REMATCH[11]}
path=$(unbase64 "${BASH_REMATCH[4]}") signature=$(unbase64 "${BASH_REMATCH[7]}")
[[ $sealed == "$chain_hash" ]] || fail 1 "bad seal: it is over another chain hash"
[[ $(sm3 "${info#"$sm2_key"}") == "$key_id"* ]] || fail 1 "bad seal: it names another key"
((index < size && size <= 4096 && signed_at < 2 ** 53 && ${#signature} == 128)) ||
  fail 1 "bad seal: its index, size, time or signature is out of range"

# Climb from the leaf. A last node without a sibling is lifted as it is.
node=$(sm3 "00$sealed")
for ((i = index, width = size; width > 1; i /= 2, width = (width + 1) / 2)); do
  (((i ^ 1) < width)) || continue
  ((${#path} >= 64)) || fail 1 "bad seal: the path is too short"
  if ((i % 2)); then node=$(sm3 "01${path:0:64}$node"); else node=$(sm3 "01$node${path:0:64}"); fi
  path=${path:64}
done
[[ -z $path ]] || fail 1 "bad seal: the path is too long"

printf 'BANK-SEAL-v1\n{"key_id":"%s","root":"%s","signed_at":%s,"size":%s}' "$key_id" "$node" "$signed_at" "$size" |
  openssl dgst -sm3 -verify "$key" -sigopt distid:1234567812345678 \
    -signature <(bytes "$(der 30 "$(integer "${signature:0:64}")$(integer "${signature:64}")")") ||
  fail 1 "bad seal: the signature does not verify"
