"""A verifying receiver: WEBHOOK_SECRET=... python receive.py PORT (needs standardwebhooks)."""

import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from standardwebhooks import Webhook, WebhookVerificationError

webhook = Webhook(os.environ["WEBHOOK_SECRET"])
# A request can come twice, with the same id. A real receiver keeps these in its database.
seen: set[str] = set()


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        # The signature covers the exact bytes, so verify before parsing.
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        try:
            activity = webhook.verify(body, dict(self.headers))
        except (WebhookVerificationError, ValueError):
            self.send_error(401)
            return
        if self.headers["webhook-id"] not in seen:
            print("received", activity.get("type"), activity.get("order"), flush=True)
            seen.add(self.headers["webhook-id"])
        self.send_response(204)
        self.end_headers()


server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Receiver)
print("listening on port", server.server_port, flush=True)
server.serve_forever()
