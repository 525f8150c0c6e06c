#!/usr/bin/env python3
"""Runs an HTTPS service with the given certificate and key, and a proxy that leads only to it.

It prints both ports on one line. With a port as its third argument, the service passes
each connection on to that port.
"""

import socket
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler


class Service(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-length", "2")
        self.end_headers()
        self.wfile.write(b"{}")


class Gateway(BaseRequestHandler):
    def handle(self) -> None:
        with socket.create_connection(("127.0.0.1", int(sys.argv[3]))) as onward:
            threading.Thread(target=relay, args=(self.request, onward), daemon=True).start()
            relay(onward, self.request)


class Proxy(BaseHTTPRequestHandler):
    def do_CONNECT(self) -> None:
        with socket.create_connection(("127.0.0.1", service.server_port)) as onward:
            self.send_response(200)
            self.end_headers()
            threading.Thread(target=relay, args=(self.connection, onward), daemon=True).start()
            relay(onward, self.connection)


def relay(source: socket.socket, target: socket.socket) -> None:
    while data := source.recv(65536):
        target.sendall(data)


context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(sys.argv[1], sys.argv[2])
service = ThreadingHTTPServer(("127.0.0.1", 0), Gateway if sys.argv[3:] else Service)
service.socket = context.wrap_socket(service.socket, server_side=True)
proxy = ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
print(service.server_port, proxy.server_port, flush=True)
threading.Thread(target=proxy.serve_forever, daemon=True).start()
service.serve_forever()
