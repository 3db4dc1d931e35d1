"""The baseline: poll the board every second, and take its cards one after another. It stores nothing."""

import json
import sys
import time
import urllib.request
from typing import Any


def call(method: str, path: str, body: object = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(sys.argv[1] + path, data, {"content-type": "application/json"}, method=method)
    with urllib.request.urlopen(request) as response:
        return json.load(response)


while True:
    for card in call("GET", "/1/boards/board/cards"):
        answer = call("POST", "/v1/chat/completions", {"messages": [{"role": "user", "content": card["name"]}]})
        call("POST", f"/1/cards/{card['id']}/actions/comments", {"text": answer["choices"][0]["message"]["content"]})
        call("PUT", f"/1/cards/{card['id']}", {"idList": "Done"})
    time.sleep(1)
