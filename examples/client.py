"""A minimal Concrnt client: python3 client.py http://127.0.0.1:8000"""

import base64
import json
import sys
import time
from datetime import UTC, datetime
from email import message_from_bytes
from typing import Any
from urllib.parse import urlencode

import bech32
import requests
from coincurve import PrivateKey
from Crypto.Hash import RIPEMD160, SHA256, keccak


def ccid_of(signer: PrivateKey) -> str:
    public_key = signer.public_key.format(compressed=True)
    address = RIPEMD160.new(SHA256.new(public_key).digest()).digest()
    return bech32.bech32_encode("con", bech32.convertbits(address, 8, 5) or [])


def sign(signer: PrivateKey, text: str) -> bytes:
    digest = keccak.new(data=text.encode(), digest_bits=256).digest()
    return signer.sign_recoverable(digest, hasher=None)


def signed_document(signer: PrivateKey, created_at: str = "", **members: Any) -> dict[str, Any]:
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    members |= {"author": ccid_of(signer), "createdAt": created_at or now}
    text = json.dumps(members, separators=(",", ":"))
    proof = {"type": "concrnt-ecrecover-direct", "signature": sign(signer, text).hex()}
    return {"document": text, "proof": proof}


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def token(signer: PrivateKey, domain: str, expires: int) -> str:
    header = {"alg": "CONCRNT", "typ": "JWT"}
    claims = {"iss": f"cckv://{ccid_of(signer)}@{domain}", "sub": "concrnt", "aud": domain, "exp": str(expires)}
    text = ".".join(base64url(json.dumps(part, separators=(",", ":")).encode()) for part in (header, claims))
    return f"{text}.{base64url(sign(signer, text))}"


def values(session: requests.Session, url: str) -> list[Any]:
    reply = session.get(url)
    reply.raise_for_status()
    return [json.loads(item["document"])["value"] for item in reply.json()["items"]]


def batch_body(paths: dict[str, str]) -> str:
    part = "--B\r\nContent-Type: application/http\r\nContent-ID: {}\r\n\r\nGET {} HTTP/1.1\r\n\r\n\r\n"
    return "".join(part.format(name, path) for name, path in paths.items()) + "--B--\r\n"


def batch(session: requests.Session, url: str, paths: dict[str, str]) -> dict[str, tuple[int, Any]]:
    reply = session.post(url, data=batch_body(paths), headers={"Content-Type": "multipart/mixed; boundary=B"})
    reply.raise_for_status()
    message = message_from_bytes(f"Content-Type: {reply.headers['Content-Type']}\r\n\r\n".encode() + reply.content)
    answers = {}
    for answer in message.walk():
        response = answer.get_payload(decode=True)
        if isinstance(response, bytes):
            head, _, content = response.partition(b"\r\n\r\n")
            answers[str(answer["Content-ID"])] = (int(head.split()[1]), json.loads(content))
    return answers


def main(server: str) -> None:
    signer, session = PrivateKey(), requests.Session()
    domain = session.get(f"{server}/.well-known/concrnt").json()["domain"]
    schema = "https://schema.concrnt.net/entity.json"
    entity = signed_document(signer, kind="entity", schema=schema, value={"domain": domain})
    session.post(f"{server}/api/v2/register", json=entity).raise_for_status()

    notes = f"cckv://{ccid_of(signer)}/notes"
    private = {"entries": [{"url": "https://policy.concrnt.world/private.json"}]}
    hello = signed_document(signer, kind="record", key=f"{notes}/hello", value="Hello, world")
    secret = signed_document(signer, kind="record", key=f"{notes}/secret", value="For me only", policy=private)
    for record in (hello, secret):
        session.post(f"{server}/api/v2/commit", json=record).raise_for_status()

    query = "/api/v2/query?" + urlencode({"parent": notes, "orderby": "key", "order": "asc"})
    print("a guest sees", values(session, server + query))
    session.headers["Authorization"] = "Bearer " + token(signer, domain, int(time.time()) + 300)
    print("the owner sees", values(session, server + query))

    paths = {name: "/api/v2/resolve?" + urlencode({"uri": f"{notes}/{name}"}) for name in ("secret", "missing")}
    for name, (status, _body) in batch(session, f"{server}/api/v2/batch", paths).items():
        print("batch part", name, "got", status)


if __name__ == "__main__":
    main(sys.argv[1])
