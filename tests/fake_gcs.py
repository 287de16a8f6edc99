"""What gcsfs, TensorStore and Google's client use of Cloud Storage's JSON API, on loopback."""

import base64
import email
import itertools
import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import google_crc32c

BUCKET = "bucket"


@contextmanager
def fake_gcs():
    """The objects by name, and the variables that keep a process from any other host."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.objects, server.uploads, server.numbers = {}, {}, itertools.count(1)
    host = f"127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    variables = {
        **dict.fromkeys(["STORAGE_EMULATOR_HOST", "TENSORSTORE_GCS_HTTP_URL"], f"http://{host}"),
        **dict.fromkeys(["GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"], host),
        **dict.fromkeys(["NO_GCE_CHECK", "GCSFS_NO_TELEMETRY"], "true"),
        **dict.fromkeys(["GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "EPATH_USE_TF"], "false"),
        "GOOGLE_APPLICATION_CREDENTIALS": "no-credentials.json",
        "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",
        "TENSORSTORE_GCS_HTTP_VERSION": "v1",
        "no_proxy": "*",
    }
    try:
        yield server.objects, variables
    finally:
        server.shutdown()
        server.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle_any(self):
        url = urlsplit(self.path)
        self.query, self.objects = dict(parse_qsl(url.query)), self.server.objects
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if url.path.startswith("/batch/"):
            return self.delete_batch()
        if not (place := re.fullmatch(rf".*/b/{BUCKET}(/o/?(.*))?", url.path)):
            return self.answer(404)
        if url.path.startswith("/upload/"):
            return self.upload()
        if not place[1]:
            return self.answer(200, {"kind": "storage#bucket", "name": BUCKET})
        return self.one_object(unquote(place[2])) if place[2] else self.list_objects()

    do_GET = do_POST = do_PUT = do_DELETE = handle_any  # noqa: N815

    def one_object(self, name):
        if name not in self.objects:
            return self.answer(404)
        if not self.is_expected(name):
            return self.answer(412)
        content, generation = self.objects[name]
        if self.query.get("ifGenerationNotMatch") == generation:
            return self.answer(304, b"")
        if self.command == "DELETE":
            del self.objects[name]
            return self.answer(204, b"")
        if self.query.get("alt") != "media":
            return self.answer(200, self.describe(name))
        headers = {"x-goog-generation": generation}
        if not (asked := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))):
            return self.answer(200, content, headers)
        first = int(asked[1]) if asked[1] else len(content) - int(asked[2])
        part = content[first : int(asked[2]) + 1 if all(asked.groups()) else None]
        headers["Content-Range"] = f"bytes {first}-{first + len(part) - 1}/{len(content)}"
        return self.answer(206, part, headers)

    def list_objects(self):
        prefix, items, folders = self.query.get("prefix", ""), [], set()
        first, end = self.query.get("startOffset", ""), self.query.get("endOffset", "\uffff")
        for name in sorted(self.objects):
            if name.startswith(prefix) and first <= name < end:
                folder, slash, _ = name.removeprefix(prefix).partition("/")
                if slash and self.query.get("delimiter"):
                    folders.add(f"{prefix}{folder}/")
                else:
                    items.append(self.describe(name))
        self.answer(200, {"kind": "storage#objects", "items": items, "prefixes": sorted(folders)})

    def upload(self):
        name, content, uploads = self.query.get("name"), self.body, self.server.uploads
        if number := self.query.get("upload_id"):
            name, content = uploads[number] = uploads[number][0], uploads[number][1] + content
            if self.headers["Content-Range"].endswith("/*"):
                return self.answer(308, b"", {"Range": f"bytes=0-{len(content) - 1}"})
        elif self.query["uploadType"] == "resumable":
            number = str(next(self.server.numbers))
            uploads[number] = name or json.loads(content)["name"], b""
            link = f"http://{self.headers['Host']}/upload/b/{BUCKET}/o?upload_id={number}"
            return self.answer(200, {}, {"Location": link})
        elif self.query["uploadType"] == "multipart":
            boundary = email.message_from_string(f"Content-Type: {self.headers['Content-Type']}")
            parts = content.split(b"--" + boundary.get_boundary().encode())[1:3]
            newline = b"\r\n" if parts[0].startswith(b"\r") else b"\n"
            about, content = (p.split(2 * newline, 1)[1].removesuffix(newline) for p in parts)
            name = json.loads(about)["name"]
        if not self.is_expected(name):
            return self.answer(412)
        self.objects[name] = content, str(next(self.server.numbers))
        return self.answer(200, self.describe(name))

    def delete_batch(self):
        names = re.findall(r"DELETE \S*/o/(\S+)", self.body.decode())
        codes = [204 if self.objects.pop(unquote(name), None) else 404 for name in names]
        text = "".join(f"--b\n\nHTTP/1.1 {code} Done\n" for code in codes) + "--b--"
        self.answer(200, text.encode(), {"Content-Type": "multipart/mixed; boundary=b"})

    def is_expected(self, name):
        generation = self.objects.get(name, (b"", "0"))[1]
        return self.query.get("ifGenerationMatch", generation) == generation

    def describe(self, name):
        content, generation = self.objects.get(name, (b"", "0"))
        checksum = base64.b64encode(google_crc32c.Checksum(content).digest()).decode()
        facts = {"kind": "storage#object", "bucket": BUCKET, "name": name, "crc32c": checksum}
        times = dict.fromkeys(["updated", "timeCreated"], "2025-01-01T00:00:00.000Z")
        return facts | times | {"size": str(len(content)), "generation": generation}

    def answer(self, code, body=None, headers=None):
        body = {"error": {"code": code, "message": "No."}} if body is None else body
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(code)
        usual = {"Content-Length": len(content), "Content-Type": "application/json"}
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):  # gcsfs cancels requests that it no longer needs.
            self.wfile.write(content)

    def log_message(self, *_):
        pass
