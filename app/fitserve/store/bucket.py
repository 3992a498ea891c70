"""A bucket of S3, Cloud Storage or Azure Blob Storage as a model folder's storage.

It has a folder's layout. A version's checksums are uploaded last, and until then it is no version.
"""

import errno
import os
import re
import secrets
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any, NamedTuple, Self

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import AzureStore, GCSStore, S3Store

from fitserve.errors import StoreError, UsageError
from fitserve.store.storage import CHECKSUMS, Stored


class _Cloud(NamedTuple):
    store: Any
    variables: str
    """How the names of its variables begin."""
    keys: str


_CLOUDS = {
    "s3": _Cloud(S3Store, "AWS_", "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"),
    "gs": _Cloud(GCSStore, "GOOGLE_", "GOOGLE_APPLICATION_CREDENTIALS"),
    "az": _Cloud(AzureStore, "AZURE_", "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY"),
}
_ADDRESS = re.compile(r"([a-z0-9]+):/+([\w.-]+)((?:/[^/?#@]+)*)/*")
_SECRET = re.compile("KEY|SECRET|TOKEN|CONNECTION_STRING")
_SERVER = re.compile("(STORAGE_|METADATA_|MSI_|IDENTITY_)?ENDPOINT(_URL)?(_S3|_STS)?|BASE_URL")
_NO_BUCKET = re.compile("<Code>(NoSuchBucket|ContainerNotFound)<")
_PROBE = ".conditional-writes"
_READ_ONCE = (".npz", ".pickle", ".joblib")
_UPLOADS = 8

# A read gives up soon, since a server asks again anyway. A write may be long, and is worth a wait.
_READING = {"read_timeout": "5s"}, {"max_retries": 3, "retry_timeout": timedelta(seconds=5)}
_WRITING = {"read_timeout": "10m"}, {"max_retries": 12, "retry_timeout": timedelta(seconds=60)}

_FIRST_PROCESS = os.getpid()


@dataclass(frozen=True)
class BucketPath:
    """A folder keeps the files that were read through it, so that they outlast an outage."""

    bucket: "Bucket" = field(repr=False)
    key: str
    _siblings: dict[str, bytes | None] = field(default_factory=dict, compare=False, repr=False)
    _files: dict[str, bytes | None] = field(default_factory=dict, compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.bucket.url}/{self.key}".removesuffix("/")

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.bucket, f"{self.key}/{name}".removeprefix("/"), self._files)

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return type(self)(self.bucket, self.key.rpartition("/")[0])

    def is_file(self) -> bool:
        if self.key.endswith(_READ_ONCE):
            return self.bucket.has(self.key)
        return self._content() is not None

    def read_bytes(self) -> bytes:
        if (content := self._content()) is None:
            raise FileNotFoundError(errno.ENOENT, "No such object", str(self))
        return content

    def _content(self) -> bytes | None:
        if self.key.endswith(_READ_ONCE):
            return self.bucket.get(self.key)[0]
        if self.name not in self._siblings:
            self._siblings[self.name] = self.bucket.get(self.key)[0]
        return self._siblings[self.name]


class Bucket:
    poll_seconds = 2.0

    def __init__(self, url: str) -> None:
        if not (address := _ADDRESS.fullmatch(url)):
            raise UsageError(  # It may hold a key, so it is not repeated.
                "A bucket's address is like s3://BUCKET/PREFIX, with no '@', '?' or '#'. Its keys "
                "go in the cloud's usual variables, such as AWS_ACCESS_KEY_ID."
            )
        scheme, self._name, self._prefix = address.groups()
        self.url = f"{scheme}://{self._name}{self._prefix}"
        self._cloud, self._is_proven = _CLOUDS[scheme], False
        _check_variables(self._cloud.variables)

    @property
    def root(self) -> BucketPath:
        return BucketPath(self, "")

    def list(self, key: str = "") -> list[str]:
        found = self._listing(key)
        paths = [*found["common_prefixes"], *(each["path"] for each in found["objects"])]
        return [path.rpartition("/")[2] for path in paths]

    def get(self, key: str) -> tuple[bytes | None, Any]:
        """An object and what is known of it, or None for each."""
        with suppress(FileNotFoundError), self._asking("read"):
            found = self._reader.get(key)
            meta = found.meta  # Reading the bytes uses the result up.
            return bytes(found.bytes()), meta
        return None, None

    def has(self, key: str) -> bool:
        with suppress(FileNotFoundError), self._asking("read"):
            return bool(self._reader.head(key))
        return False

    def read(self, key: str) -> Stored:
        content, meta = self.get(key)
        if content is None:
            return Stored()
        tag = {part: meta[part] for part in ("e_tag", "version") if meta[part]}
        return Stored(content.decode(errors="replace").strip() or None, tag, meta["last_modified"])

    def swap(self, key: str, old: Stored, text: str | None) -> bool:
        """A removed file stays as a blank one, since a delete cannot be conditional."""
        # S3's tag is a hash of the content. Without these, a pointer that went back to an earlier
        # value would have its earlier tag, and a slow job's write could undo a rollback.
        blanks = "".join(secrets.choice(" \t") for _ in range(64))
        return self._put(key, f"{text or ''}\n{blanks}\n".encode(), old.tag or "create")

    def create(self, key: str, files: Mapping[str, bytes]) -> bool:
        def upload(name: str) -> bool:
            return self._put(f"{key}/{name}", files[name], "create")

        with ThreadPoolExecutor(_UPLOADS) as pool:
            return all(pool.map(upload, files.keys() - {CHECKSUMS})) and upload(CHECKSUMS)

    def holds(self, key: str) -> bool:
        return self.has(f"{key}/{CHECKSUMS}")

    def stamp(self, key: str) -> object:
        return [(each["path"], each["e_tag"]) for each in self._listing(key)["objects"]]

    @contextmanager
    def lock(self) -> Iterator[bool]:
        self.check_writable()
        yield False

    def check_writable(self) -> None:
        """Some servers take the conditions and ignore them, and two jobs would then lose work."""
        if self._is_proven:
            return
        if _PROBE not in self.list():  # Which also tells a missing bucket, before a write makes it.
            self._put(_PROBE, b"", "create")
        for condition in ("create", {"e_tag": '"0"', "version": "1"}):
            with self._asking("write to"), suppress(AlreadyExistsError, PreconditionError):
                self._writer.put(_PROBE, b"", mode=condition)
                raise StoreError(
                    f"The server of {self.url} ignores conditional writes, so two jobs could "
                    "overwrite each other. No model was changed. Upgrade that server, or use "
                    "another bucket or a folder. Serving from it is safe."
                )
        self._is_proven = True

    def _put(self, key: str, content: bytes, condition: object) -> bool:
        with self._asking("write to"), suppress(AlreadyExistsError, PreconditionError):
            self._writer.put(key, content, mode=condition)
            return True
        # If an answer was lost, the library tried again and was refused because of its own write.
        return self.get(key)[0] == content

    def _listing(self, key: str) -> Any:
        with self._asking("list"):
            return self._reader.list_with_delimiter(key or None)

    @cached_property
    def _reader(self) -> Any:
        return self._client(*_READING)

    @cached_property
    def _writer(self) -> Any:
        return self._client(*_WRITING)

    def _client(self, options: Any, retries: Any) -> Any:
        # Plain HTTP is used only where a variable names such an endpoint.
        options = options | {"allow_http": True, "timeout": "10m"}
        store, prefix = self._cloud.store, self._prefix.strip("/") or None
        return store(self._name, prefix=prefix, client_options=options, retry_config=retries)

    @contextmanager
    def _asking(self, verb: str) -> Iterator[None]:
        """Turns the library's errors into ours, but for that of reading an absent object."""
        if os.getpid() != _FIRST_PROCESS:  # The library's threads are gone, so it would hang.
            raise StoreError(
                f"Cannot {verb} {self.url} in a process that was forked after a bucket was opened. "
                "Start processes by 'spawn', and do not give Gunicorn --preload."
            )
        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            is_absent = isinstance(error, FileNotFoundError) and not _NO_BUCKET.search(str(error))
            if is_absent and verb == "read":
                raise
            raise StoreError(f"Could not {verb} {self.url}: {self._cause(str(error))}") from None

    def _cause(self, report: str) -> str:
        """The library reports only in prose. An answer's body may hold keys, so it is left out."""
        keys = self._cloud.keys
        if _NO_BUCKET.search(report):
            return f"there is no bucket named {self._name!r}. Check the name, or create it first."
        host = re.search(r"https?://(?:[^/\s]*@)?([\w.:\[\]-]+)", report.partition("\n")[0])
        server = host[1] if host else "its server"
        if status := re.search(r"status code: (\d+)", report):
            code = re.search(r"<Code>(\w+)<", report)
            answer = f"{server} answered {status[1]}" + (f" ({code[1]})" if code else "")
            if status[1] in ("400", "401", "403"):
                return f"{answer}. Check the credentials, such as {keys}, and their permissions."
            return f"{answer}. Check the endpoint and the region, or try again later."
        if "HTTP error" in report:
            why = re.search(r'message: "([\w ]+)"|(TimedOut|dns error|InvalidCertificate)', report)
            silence = f"{server} cannot be reached" + (f" ({why[1] or why[2]})" if why else "")
            return f"{silence}. Check the endpoint, and that credentials such as {keys} are set."
        cause = _without_secrets(report, self._cloud.variables).partition("\n")[0].rstrip(".")
        return f"{cause}. Check the address, and variables such as {keys}."


def _check_variables(prefix: str) -> None:
    """The library crashes on these two mistakes."""
    for name, value in os.environ.items():
        if not name.startswith(prefix):
            continue
        if _SECRET.search(name) and value != value.strip() and "{" not in value:
            raise UsageError(f"{name} begins or ends with a line break or a space. Remove that.")
        if _SERVER.fullmatch(name.removeprefix(prefix)) and not re.fullmatch(
            r"https?://\S+", value
        ):
            raise UsageError(f"{name} must be an address that begins with https:// or http://.")


def _without_secrets(text: str, prefix: str) -> str:
    for name, value in os.environ.items():
        if value and name.startswith(prefix) and _SECRET.search(name):
            text = text.replace(value, f"${name}")
    return re.sub(r'"[^"]*"', "…", text)  # Such as a part of a key file that could not be parsed.
