#!/usr/bin/env python3
"""Serves a real embedding model behind OpenAI's `/v1/embeddings`, as Ollama and llama.cpp do.

    embedding_server.py MODEL_FOLDER [--log requests.jsonl]

The folder holds `tokenizer.json` and `onnx/model.onnx`. The server listens on 127.0.0.1, prints its
port on the first line of stdout, and serves until it is ended. It embeds on one thread, and each
text only once. The log has the body of each request.
"""

import argparse
import functools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy
import onnxruntime
from tokenizers import Tokenizer


class Model:
    def __init__(self, folder: Path) -> None:
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        tokenizer.padding = None
        self.tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(str(folder / "onnx/model.onnx"), options)
        self.embed = functools.cache(self.mean_of_tokens)

    def mean_of_tokens(self, text: str) -> list[float]:
        ids = numpy.array([self.tokenizer.encode(text).ids], dtype=numpy.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": numpy.ones_like(ids),
            "token_type_ids": numpy.zeros_like(ids),
        }
        mean = self.session.run(None, inputs)[0][0].mean(axis=0)
        return [float(number) for number in mean / numpy.linalg.norm(mean)]


def serve(model: Model, log: Path | None) -> None:
    turn = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if self.path != "/v1/embeddings":
                return self.send_error(404)
            with turn:
                if log:
                    with log.open("a") as file:
                        print(json.dumps(request), file=file)
                data = [
                    {"object": "embedding", "index": index, "embedding": model.embed(text)}
                    for index, text in enumerate(request["input"])
                ]
            body = json.dumps({"object": "list", "model": request["model"], "data": data}).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--log", type=Path)
    arguments = parser.parse_args()
    serve(Model(arguments.folder), arguments.log)


if __name__ == "__main__":
    main()
