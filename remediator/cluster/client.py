"""Requests to the API server: each has a timeout, and none is repeated behind our back."""

import threading
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import TypeVar
from urllib.parse import urlencode

import msgspec
import urllib3

from remediator.model.errors import UserFacingError
from remediator.model.objects import Metadata
from remediator.model.text import excerpt

_CONNECT_SECONDS = 5
_READ_SECONDS = 30
# A line that takes longer to read was not in a buffer yet.
_BUFFERED_SECONDS = 0.002

Query = Mapping[str, str | int]
T = TypeVar("T")


class ApiError(UserFacingError):
    """`status` is None when no answer came, so a write may or may not have happened."""

    def __init__(self, message: str, status: int | None = None, causes: tuple[str, ...] = ()):
        super().__init__(message)
        self.status = status
        self.causes = causes

    @property
    def may_pass(self) -> bool:
        """No answer came, or one that a starting or overloaded server gives."""
        return self.status is None or self.status in (410, 429) or self.status >= 500


class _Cause(msgspec.Struct):
    reason: str = ""
    message: str = ""


class _Details(msgspec.Struct):
    causes: tuple[_Cause, ...] = ()


class Status(msgspec.Struct):
    code: int = 0
    message: str = ""
    details: _Details | None = None


class _Named(msgspec.Struct):
    metadata: Metadata


class Client:
    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        # Imported late: the library takes longer to load than a snapshot takes to diagnose.
        from kubernetes.client.rest import RESTClientObject

        from remediator.cluster.credentials import load_credentials

        self._configuration = load_credentials(kubeconfig, context)
        self._configuration.connection_pool_maxsize = 24
        self._configuration.keep_alive = True
        self._pool = RESTClientObject(self._configuration).pool_manager
        self.objects_listed = 0  # to show progress
        self._token_lock = threading.Lock()
        self._clock = (datetime.now(UTC), time.monotonic())

    @property
    def server(self) -> str:
        return urllib3.util.parse_url(self._configuration.host)._replace(auth=None).url

    def now(self) -> datetime:
        """The API server's time, to about a second."""
        stamp, taken = self._clock
        return stamp + timedelta(seconds=time.monotonic() - taken)

    def cluster_id(self) -> str:
        body = self.request("GET", "/api/v1/namespaces/kube-system")
        return self.decode(body, _Named).metadata.uid

    def decode(self, body: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(body, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ApiError(f"{self.server} does not answer as an API server: {error}") from None

    def request(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        body: object = None,
        *,
        seconds: float = _READ_SECONDS,
    ) -> bytes:
        return self._send(method, path, query, body, seconds, stream=False).data

    def stream(
        self, path: str, query: Query, *, seconds: float, gather_seconds: float = 0
    ) -> Iterator[bytes]:
        """The lines of a watch. `seconds` of silence end it with an error."""
        response = self._send("GET", path, query, None, seconds, stream=True)
        try:
            yield from _gathered(response, gather_seconds) if gather_seconds else response
        except urllib3.exceptions.HTTPError as error:
            raise self._unreachable(error) from None
        finally:
            response.close()

    def _send(
        self,
        method: str,
        path: str,
        query: Query | None,
        body: object,
        seconds: float,
        *,
        stream: bool,
    ) -> urllib3.BaseHTTPResponse:
        headers = {"Accept": "application/json, */*", "User-Agent": "gpu-warden"}
        if body is not None:
            patch = "strategic-merge-patch+" if method == "PATCH" else ""
            headers["Content-Type"] = f"application/{patch}json"
        if token := self._token():
            headers["Authorization"] = token.strip()
        try:
            response = self._pool.urlopen(
                method,
                f"{self._configuration.host}{path}?{urlencode(query or {})}",
                body=None if body is None else msgspec.json.encode(body),
                headers=headers,
                timeout=urllib3.Timeout(connect=min(_CONNECT_SECONDS, seconds), read=seconds),
                retries=False,
                redirect=False,
                preload_content=not stream,
            )
            self._set_clock(response.headers.get("Date"))
            if response.status >= 300:
                raise self._refusal(response)
        except urllib3.exceptions.HTTPError as error:
            raise self._unreachable(error) from None
        return response

    def _token(self) -> str | None:
        try:
            with self._token_lock:
                token: str | None = self._configuration.get_api_key_with_prefix(
                    "BearerToken", "authorization"
                )
        except Exception as error:  # by its name alone, as the library's text may quote secrets
            raise ApiError(f"cannot renew our credentials ({type(error).__name__})") from None
        return token

    def _set_clock(self, header: str | None) -> None:
        if header:
            stamp = parsedate_to_datetime(header)
            # The header is cut to whole seconds: keep a clock that agrees with it.
            if not 0 <= (self.now() - stamp).total_seconds() < 2:
                self._clock = (stamp + timedelta(seconds=0.5), time.monotonic())

    def _unreachable(self, error: Exception) -> ApiError:
        cause = error.__cause__ or error
        return ApiError(f"cannot reach the API server at {self.server}: {excerpt(str(cause), 200)}")

    def _refusal(self, response: urllib3.BaseHTTPResponse) -> ApiError:
        try:
            status = msgspec.json.decode(response.data, type=Status)
        except (msgspec.DecodeError, UnicodeDecodeError):
            status = Status(message=f"{self.server} answered {response.status} {response.reason}")
        causes = status.details.causes if status.details else ()
        message = " ".join([status.message, *(cause.message for cause in causes)])
        if response.status == 401:
            message = f"{self.server} does not accept our credentials: {message}"
        elif response.status == 403:
            message = f"permission denied: {message}"
        return ApiError(excerpt(message), response.status, tuple(c.reason for c in causes))


def _gathered(response: urllib3.BaseHTTPResponse, seconds: float) -> Iterator[bytes]:
    """Rests whenever it has caught up: to wake for each line costs more than to decode it."""
    asked_at = time.monotonic()
    for line in response:
        had_to_wait = time.monotonic() - asked_at > _BUFFERED_SECONDS
        yield line
        if had_to_wait and not response.closed and not _has_more(response):
            time.sleep(seconds)
        asked_at = time.monotonic()


def _has_more(response: urllib3.BaseHTTPResponse) -> bool:
    return urllib3.util.wait_for_read(response, timeout=0)  # type: ignore[arg-type]
