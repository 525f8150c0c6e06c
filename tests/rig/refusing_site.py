#!/usr/bin/env python3
"""Serves an https site on loopback that answers 403: refusing_site.py CERTIFICATE KEY LOG.

It prints its port, and appends each requested path to LOG.
"""

import ssl
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        with open(sys.argv[3], "a") as log:
            print(self.path, file=log)
        self.send_error(403)


context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[1], sys.argv[2])
with HTTPServer(("127.0.0.1", 0), Handler) as server:
    server.socket = context.wrap_socket(server.socket, server_side=True)
    print(server.server_port, flush=True)
    server.serve_forever()
