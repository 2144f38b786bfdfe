"""Sign the JSON on standard input and commit it: python3 commit.py KEY_FILE < document.json

KEY_FILE comes from `precast identity new` and `precast register`. The author and the time are filled in.
"""

import json
import sys
from pathlib import Path

import requests
from coincurve import PrivateKey

from client import signed_document

identity = json.loads(Path(sys.argv[1]).read_text())
document = signed_document(PrivateKey.from_hex(identity["secretKey"]), **json.load(sys.stdin))
reply = requests.post(f"{identity['server']}/api/v2/commit", json=document)
if not reply.ok:
    sys.exit(f"{reply.status_code}: {reply.text}")
print(reply.text)
