"""A scripted server on loopback that speaks OpenAI's chat protocol.

    with ModelServer([edits(("num_warps=4", "num_warps=8")), Reply(status=500)]) as server:
        refine(path, model=MODEL, api_base=server.url)
        assert "num_warps=4" in server.requests[0].section("code")

A step of the script is a reply's text, a `Reply`, or a function from a `Request` to either. When the
script runs out, `default` answers. The minimal call that verifies a model gets `ping` instead.
"""

import contextlib
import json
import re
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "openai/scripted"
PRICED_MODEL = "openai/gpt-4o"  # the server answers to any name, and LiteLLM has a price for this one


def answer(change, reason="It is faster.", knowledge=()):
    fields = {
        "analysis": "Considered.",
        "change": change,
        "reason": reason,
        "knowledge_ids": ", ".join(knowledge),
    }
    return "\n\n".join(f"<{name}>\n{text}\n</{name}>" for name, text in fields.items())


def edits(*pairs, **details):
    """A reply that replaces each (old, new) pair."""
    blocks = [f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE" for old, new in pairs]
    return answer("\n".join(blocks), **details)


def whole_file(source, **details):
    return answer(f"```python\n{source.rstrip()}\n```", **details)


NOTHING = answer("NONE", reason="")


@dataclass(frozen=True)
class Reply:
    text: str = ""  # the message, or the error's when the status is not 200
    status: int = 200
    delay: float = 0.0
    truncated: bool = False
    code: str | None = None  # of an error
    headers: dict = field(default_factory=dict)
    tokens: tuple[int, int] | None = (1000, 100)  # prompt and completion; None reports no usage
    raw: bytes | None = None  # sent in place of the JSON body
    hang_up: bool = False


PONG = Reply("OK", tokens=(10, 1))
OVERFLOW = Reply("This model's maximum context length is 4096 tokens.", 400, code="context_length_exceeded")


@dataclass(frozen=True)
class Request:
    path: str
    key: str
    body: dict

    @property
    def text(self):
        return "\n\n".join(message["content"] for message in self.body["messages"])

    def section(self, name):
        """One of the prompt's inputs, such as "code", "task" or "rejection"; None when it is absent."""
        found = re.search(rf"^<{name}>\n(.*?)\n</{name}>$", self.body["messages"][-1]["content"], re.S | re.M)
        return found and found[1]


class ModelServer:
    def __init__(self, script=(), default=NOTHING, key=None, models=None, ping=PONG):
        """With `key` or `models`, any other key gets 401 and any other model 404."""
        self.script, self.default, self.key, self.models = deque(script), default, key, models
        self.ping = ping
        self.requests, self.pings = [], []
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._http.shutdown()
        self._http.server_close()

    def reply_to(self, request):
        is_ping = len(request.body["messages"]) == 1
        with self._lock:
            (self.pings if is_ping else self.requests).append(request)
            if not request.path.endswith("/v1/chat/completions"):
                return Reply("Not Found", 404)
            if self.key not in (None, request.key):
                return Reply(f"Incorrect API key provided: {request.key}", 401, code="invalid_api_key")
            if self.models is not None and request.body["model"] not in self.models:
                return Reply(f"The model {request.body['model']} does not exist", 404, code="model_not_found")
            step = self.ping if is_ping else self.script.popleft() if self.script else self.default
        step = step(request) if callable(step) else step
        reply = Reply(step) if isinstance(step, str) else step
        self._closing.wait(reply.delay)
        return reply


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        key = self.headers.get("Authorization", "").removeprefix("Bearer ")
        reply = self.server.owner.reply_to(Request(self.path, key, body))
        if reply.hang_up:
            return
        data = json.dumps(_payload(reply, body["model"])).encode() if reply.raw is None else reply.raw
        headers = {"Content-Type": "application/json", "Content-Length": len(data), **reply.headers}
        with contextlib.suppress(ConnectionError):  # the client may have timed out
            self.send_response(reply.status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


def _payload(reply, model):
    if reply.status != 200:
        return {"error": {"message": reply.text or "Scripted failure", "type": "error", "code": reply.code}}
    message = {"role": "assistant", "content": reply.text}
    choice = {"index": 0, "message": message, "finish_reason": "length" if reply.truncated else "stop"}
    payload = {
        "id": "scripted",
        "object": "chat.completion",
        "created": 0,
        "model": model,
        "choices": [choice],
    }
    if reply.tokens:
        read, written = reply.tokens
        payload["usage"] = {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        }
    return payload
