"""A stand-in for Slack on loopback, which holds callers to Slack's documented limits and errors."""

import html
import json
import math
import re
import socket
import struct
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "xoxb-0000-made-up-for-tests"
WEBHOOK_PATH = "/services/T0000/B0000/madeUpForTests"
CHANNEL, CHANNEL_ID = "#gpus", "C0GPUS"
POST_BURST = 4
EDITS_A_MINUTE = 50
WEBHOOK_STATUSES = {
    "invalid_payload": 400,
    "invalid_blocks": 400,
    "no_text": 400,
    "action_prohibited": 403,
    "invalid_token": 403,
    "channel_not_found": 404,
    "no_service": 404,
    "channel_is_archived": 410,
}
# Ways to lose the answer to a call that has worked.
LOSSES = HANG_UP, RESET, SILENCE, CUT_OFF, GATEWAY = "hang-up", "reset", "silence", "cut-off", "504"


class Refusal(Exception):
    """An error in Slack's own form."""


@dataclass
class Raw(Exception):
    """An answer as it stands."""

    status: int
    body: str = ""
    headers: dict = field(default_factory=dict)


@dataclass
class Message:
    body: dict
    ts: str
    edits: int = 0

    @property
    def title(self):
        return html.unescape(self.body["blocks"][0]["text"]["text"])

    @property
    def shown(self):
        texts = [text["text"] for text in text_objects(self.body)] or [self.body["text"]]
        return html.unescape("\n".join(texts))

    @property
    def live_markup(self):
        """The mentions, links and code spans that Slack would make of it."""
        texts = text_objects(self.body)
        found = [token for t in (self.body, *texts) for token in re.findall("<.*?>", t["text"])]
        for text in texts:
            if text["type"] == "mrkdwn":
                bare = "`" if text.get("verbatim") else r"`|@\w+|https?://\S+"
                found += re.findall(bare, text["text"])
        if self.body.get("link_names") or self.body.get("parse") == "full":
            found += re.findall(r"@\w+", self.body["text"])
        return found


def text_objects(body):
    blocks = body.get("blocks") or []
    return [
        text
        for block in blocks
        for text in (block.get("text"), *block.get("fields", ()), *block.get("elements", ()))
        if text
    ]


def _is_text(text, longest, types=("plain_text", "mrkdwn")):
    foreign = "verbatim" if text.get("type") == "plain_text" else "emoji"
    return text.get("type") in types and foreign not in text and 1 <= len(text["text"]) <= longest


def _is_block(block):
    match block["type"]:
        case "header":
            return _is_text(block["text"], 150, ["plain_text"])
        case "section":
            fields = block.get("fields", [])
            fit = len(fields) <= 10 and all(_is_text(each, 2000) for each in fields)
            return fit and (_is_text(block["text"], 3000) if "text" in block else bool(fields))
        case "context":
            elements = block["elements"]
            return 1 <= len(elements) <= 10 and all(_is_text(each, 3000) for each in elements)
    return block["type"] == "divider"


class SlackServer:
    """`trouble(method, body)` may raise Refusal or Raw, wait, or return one of the LOSSES."""

    def __init__(self, clock=time.monotonic):
        self.messages = []
        self.calls = []
        self.breaches = []  # of limits, by the caller
        self.trouble = lambda method, body: None
        self._clock = clock
        self._allowance, self._allowance_at = POST_BURST, clock()
        self._edits = deque()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.slack = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def environment(self, way):
        if way == "webhook":
            return {"GPU_WARDEN_SLACK_WEBHOOK_URL": self.url + WEBHOOK_PATH}
        return {
            "GPU_WARDEN_SLACK_TOKEN": TOKEN,
            "GPU_WARDEN_SLACK_CHANNEL": CHANNEL,
            "GPU_WARDEN_SLACK_API_URL": f"{self.url}/api",
        }

    def fail(self, error, when=lambda method, body: True):
        def trouble(method, body):
            if when(method, body):
                raise Refusal(error) if isinstance(error, str) else error

        self.trouble = trouble

    def recover(self):
        self.trouble = lambda method, body: None

    @property
    def channel(self):
        """What people see without opening a thread."""
        return [
            message
            for message in self.messages
            if "thread_ts" not in message.body or message.body.get("reply_broadcast")
        ]

    def thread(self, parent):
        return [message for message in self.messages if message.body.get("thread_ts") == parent.ts]

    def answer(self, path, authorization, body):
        is_api = path.startswith("/api/")
        method = path.removeprefix("/api/") if is_api else "webhook"
        self.calls.append(method)
        try:
            outcome = self.trouble(method, body)
            result = self._api(method, authorization, body) if is_api else self._hook(path, body)
        except Refusal as refusal:
            if is_api:
                return Raw(200, json.dumps({"ok": False, "error": str(refusal)}))
            return Raw(WEBHOOK_STATUSES[str(refusal)], str(refusal))
        except Raw as raw:
            return raw
        if outcome == CUT_OFF:
            return Raw(200, result[:1], {"Content-Length": len(result)})
        if outcome == GATEWAY:
            return Raw(504, "<html>Gateway Time-out</html>")
        return outcome if outcome in LOSSES else Raw(200, result)

    def _hook(self, path, body):
        if path != WEBHOOK_PATH:
            raise Refusal("no_service")
        self._post(body)
        return "ok"

    def _api(self, method, authorization, body):
        if authorization != f"Bearer {TOKEN}":
            raise Refusal("invalid_auth" if authorization else "not_authed")
        if method not in ("chat.postMessage", "chat.update"):
            raise Refusal("unknown_method")
        by_name = CHANNEL if method == "chat.postMessage" else CHANNEL_ID  # an edit needs the id
        if body["channel"] not in (CHANNEL_ID, by_name):
            raise Refusal("channel_not_found")
        message = self._post(body) if method == "chat.postMessage" else self._update(body)
        return json.dumps({"ok": True, "channel": CHANNEL_ID, "ts": message.ts})

    def _post(self, body):
        now = self._clock()
        self._allowance = min(POST_BURST, self._allowance + now - self._allowance_at)
        self._allowance_at = now
        if self._allowance < 1:
            self._limit(1)
        self._allowance -= 1
        self._check(body)
        body["text"] = body.get("text", "")[:40000]
        self.messages.append(Message(body, f"1700000000.{len(self.calls):06}"))
        return self.messages[-1]

    def _update(self, body):
        now = self._clock()
        while self._edits and now - self._edits[0] >= 60:
            self._edits.popleft()
        if len(self._edits) >= EDITS_A_MINUTE:
            self._limit(math.ceil(self._edits[0] + 60 - now))
        self._edits.append(now)
        message = next((each for each in self.messages if each.ts == body["ts"]), None)
        if message is None:
            raise Refusal("message_not_found")
        self._check(body)
        if len(body.get("text", "")) > 4000:
            self._breach("msg_too_long")
        message.body, message.edits = body, message.edits + 1
        return message

    def _check(self, body):
        blocks = body.get("blocks") or []
        if not (blocks or body.get("text")):
            self._breach("no_text")
        if len(blocks) > 50 or not all(map(_is_block, blocks)):
            self._breach("invalid_blocks")

    def _breach(self, error):
        self.breaches.append(error)
        raise Refusal(error)

    def _limit(self, seconds):
        self.breaches.append("ratelimited")
        raise rate_limited(seconds)


def rate_limited(seconds):
    return Raw(429, '{"ok":false,"error":"ratelimited"}', {"Retry-After": str(seconds)})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.server.slack.answer(self.path, self.headers["Authorization"], body)
        if answer == RESET:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        elif answer == SILENCE:
            self.rfile.read()  # until the caller gives up
        if answer in LOSSES:
            return
        self.send_response(answer.status)
        for name, value in {"Content-Length": len(answer.body.encode()), **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body.encode())

    def log_message(self, *_):
        pass
