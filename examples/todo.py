"""A to-do list that two people share: python3 todo.py http://127.0.0.1:8000

It uses search, changes, conditional commits and an atomic group, which only precast offers.
"""

import json
import secrets
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import requests
from coincurve import PrivateKey

from client import ccid_of, signed_document, token

POLICIES = "https://policy.concrnt.world/t"


@dataclass
class Task:
    value: dict[str, Any]
    cdid: str
    created_at: datetime


def task_of(item: dict[str, Any]) -> Task:
    document = json.loads(item["document"])
    return Task(document["value"], item["ccfs"].rsplit("/", 1)[1], datetime.fromisoformat(document["createdAt"]))


class Member:
    """One person, with a copy of the list."""

    def __init__(self, server: str) -> None:
        self.api, self.signer, self.session = f"{server}/api/v2", PrivateKey(), requests.Session()
        domain = self.session.get(f"{server}/.well-known/concrnt").json()["domain"]
        schema = "https://schema.concrnt.net/entity.json"
        entity = signed_document(self.signer, kind="entity", schema=schema, value={"domain": domain})
        self.session.post(f"{self.api}/register", json=entity).raise_for_status()
        self.session.headers["Authorization"] = "Bearer " + token(self.signer, domain, int(time.time()) + 300)
        self.tasks: dict[str, Task] = {}
        self.token = ""

    def write(self, values: dict[str, Any], **members: Any) -> list[int]:
        """Writes all of the values or none, each only over the version in this member's copy. Gives the statuses."""
        commits = []
        for key, value in values.items():
            created_at, condition = datetime.now(UTC), {"If-None-Match": "*"}
            if seen := self.tasks.get(key):
                created_at = max(created_at, seen.created_at + timedelta(milliseconds=1))
                condition = {"If-Match": f'"{seen.cdid}"'}
            time_text = created_at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
            nonce = secrets.token_hex(8)
            body = signed_document(self.signer, time_text, kind="record", key=key, value=value, nonce=nonce, **members)
            commits.append(
                {
                    "id": key,
                    "atomicityGroup": "g",
                    "method": "POST",
                    "url": "commit",
                    "headers": condition,
                    "body": body,
                }
            )
        reply = self.session.post(f"{self.api}/$batch", json={"requests": commits})
        reply.raise_for_status()
        return [response["status"] for response in reply.json()["responses"]]

    def sync(self, parent: str, wait: int = 0) -> None:
        """Brings the copy up to date. With `wait`, it waits that many seconds for something to change."""
        has_more = True
        while has_more:
            parameters = {"parent": parent, "token": self.token, "wait": str(wait)}
            reply = self.session.get(f"{self.api}/changes", params=parameters)
            if reply.status_code == 410:
                self.tasks, self.token = {}, ""
                continue
            reply.raise_for_status()
            page = reply.json()
            for change in page["changes"]:
                if change["type"] == "put":
                    self.tasks[change["uri"]] = task_of(change["item"])
                else:
                    self.tasks.pop(change["uri"], None)
            self.token, has_more, wait = page["token"], page["more"], 0

    def titles(self, **parameters: str) -> list[str]:
        """The titles of all tasks that a search finds."""
        titles, cursor = [], ""
        while cursor is not None:
            reply = self.session.get(f"{self.api}/search", params=parameters | {"cursor": cursor})
            reply.raise_for_status()
            titles += [task_of(item).value["title"] for item in reply.json()["items"]]
            cursor = reply.json()["next"]
        return sorted(titles)


def main(server: str) -> None:
    alice, bob, stranger = Member(server), Member(server), Member(server)
    tasks = f"cckv://{ccid_of(alice.signer)}/tasks"
    milk, bike = f"{tasks}/milk", f"{tasks}/bike"
    guests = {"entities": [ccid_of(bob.signer)]}
    entries = [{"url": f"{POLICIES}/{name}.json", "params": guests} for name in ("restrict-readers", "allow-editors")]
    alice.write({tasks: "Our tasks"}, policy={"entries": entries})

    first = {milk: {"title": "Buy milk", "status": "open"}, bike: {"title": "Fix the bike", "status": "open"}}
    print("Alice adds two tasks:", alice.write(first))
    alice.sync(tasks)
    bob.sync(tasks)

    done = {key: value | {"status": "done"} for key, value in first.items()}
    print("Alice finishes one:", alice.write({milk: done[milk]}))
    print("Bob edits both, from an old copy:", bob.write({key: value | {"due": "May"} for key, value in first.items()}))

    alice.sync(tasks)
    bob.sync(tasks)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(alice.sync, tasks, wait=30)
        print("Bob tries again:", bob.write({bike: bob.tasks[bike].value | {"due": "May"}}))
        waiting.result()
    print("Alice sees it at once:", alice.tasks[bike].value)

    print("Open:", bob.titles(parent=tasks, where="@.value.status == 'open'"))
    print("About milk:", bob.titles(parent=tasks, q="MILK"))
    print("A stranger finds:", stranger.titles(parent=tasks))


if __name__ == "__main__":
    main(sys.argv[1])
