"""The calls to Slack, and what each failure means. Retries are the outbox's business."""

import logging
import re
from collections.abc import Callable, Mapping
from enum import Enum, auto
from http.client import HTTPException, IncompleteRead
from typing import Any, NamedTuple
from urllib.error import HTTPError, URLError

from slack_sdk import WebClient, WebhookClient
from slack_sdk.errors import SlackApiError, SlackClientError

from remediator.model.errors import UserFacingError
from remediator.notify.blocks import Content
from remediator.notify.settings import CHANNEL, TOKEN, WEBHOOK_URL, Settings

_TIMEOUT_SECONDS = 10
_USUAL_RETRY_AFTER = 30
_LONGEST_RETRY_AFTER = 3600
_AS_WRITTEN: dict[str, Any] = {"parse": "none", "link_names": False}


class Fault(Enum):
    TEMPORARY = auto()
    ANSWER_LOST = auto()  # the whole call went out, so it may well have worked
    SET_UP = auto()  # nothing gets through until a person mends it
    CHANNEL = auto()  # likewise, for this channel
    CONTENT = auto()
    MESSAGE_LOST = auto()  # what we posted can no longer be edited or replied to


_NEW_TOKEN = f"put the app's current bot token in {TOKEN}"
_NEW_WEBHOOK = f"make a new webhook, and put its URL in {WEBHOOK_URL}"
_ERRORS = {
    error: (fault, advice)
    for errors, fault, advice in (
        ("invalid_auth not_authed not_allowed_token_type", Fault.SET_UP, _NEW_TOKEN),
        ("token_revoked token_expired account_inactive", Fault.SET_UP, _NEW_TOKEN),
        ("missing_scope", Fault.SET_UP, "give the app the scope chat:write, and install it again"),
        ("invalid_token no_service no_service_id", Fault.SET_UP, _NEW_WEBHOOK),
        ("no_team no_active_hooks team_disabled", Fault.SET_UP, _NEW_WEBHOOK),
        ("action_prohibited restricted_action", Fault.CHANNEL, "an admin has barred such posts"),
        ("channel_not_found", Fault.CHANNEL, f"check {CHANNEL}, and invite the app to it"),
        ("not_in_channel", Fault.CHANNEL, "invite the app to the channel"),
        ("is_archived channel_is_archived", Fault.CHANNEL, "the channel is archived"),
        ("invalid_blocks invalid_blocks_format invalid_payload", Fault.CONTENT, ""),
        ("msg_too_long msg_blocks_too_long no_text", Fault.CONTENT, ""),
        ("message_not_found cant_update_message edit_window_closed", Fault.MESSAGE_LOST, ""),
        ("thread_not_found cannot_reply_to_message", Fault.MESSAGE_LOST, ""),
        ("restricted_action_thread_locked", Fault.MESSAGE_LOST, ""),
        ("restricted_action_non_threadable_channel", Fault.MESSAGE_LOST, ""),
        ("internal_error fatal_error service_unavailable request_timeout", Fault.TEMPORARY, ""),
        ("ratelimited rate_limited", Fault.TEMPORARY, ""),
    )
    for error in errors.split()
}


class SlackError(UserFacingError):
    def __init__(self, reason: str, fault: Fault, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.fault = fault
        self.retry_after = retry_after


class Posted(NamedTuple):
    channel: str
    ts: str


class Slack:
    """Every failure is a SlackError with no secret in it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        muted = logging.Logger("slack_sdk")  # outside the tree: the SDK logs URLs and bodies
        muted.disabled = True
        common: dict[str, Any] = {"timeout": _TIMEOUT_SECONDS, "logger": muted}
        self._webhook = WebhookClient(settings.webhook_url, retry_handlers=[], **common)
        self._api = WebClient(settings.token, settings.api_url, retry_handlers=[], **common)

    def post(self, content: Content) -> Posted | None:
        """None from a webhook, which does not say what it posted."""
        if self._settings.token:
            return self._post(content, channel=self._settings.channel)
        answer = self._call(self._webhook.send_dict, body=_body(content))
        # A mistyped URL can lead to a web page, with status 200.
        if answer.status_code != 200 or answer.body.strip() != "ok":
            raise self._refusal(answer.status_code, answer.body.strip(), answer.headers)
        return None

    def reply(self, to: Posted, content: Content, *, broadcast: bool = False) -> None:
        self._post(content, channel=to.channel, thread_ts=to.ts, reply_broadcast=broadcast)

    def edit(self, message: Posted, content: Content) -> None:
        self._call(self._api.chat_update, **message._asdict(), **content._asdict(), **_AS_WRITTEN)

    def _post(self, content: Content, **where: object) -> Posted:
        answer = self._call(self._api.chat_postMessage, **_body(content), **where)
        channel, ts = answer.get("channel"), answer.get("ts")
        if not (isinstance(channel, str) and isinstance(ts, str)):
            raise self._refusal(answer.status_code, "", {})
        return Posted(channel, ts)

    def _call(self, method: Callable[..., Any], **arguments: object) -> Any:
        try:
            return method(**arguments)
        except SlackApiError as error:
            answer = error.response
            code = answer.data.get("error") if isinstance(answer.data, dict) else None
            raise self._refusal(answer.status_code, str(code), answer.headers) from None
        except URLError as error:  # urllib wraps only what fails before the whole request is out
            reason = f"cannot reach Slack: {self._settings.clean(str(error.reason))}"
        except (OSError, IncompleteRead) as error:
            raise self._cut_off(error) from None
        except (HTTPException, SlackClientError, ValueError, LookupError, AttributeError) as error:
            # The SDK takes an answer's encoding and shape on trust. The text may quote anything.
            reason = f"cannot read Slack's answer ({type(error).__name__})"
        raise SlackError(reason, Fault.TEMPORARY)

    def _cut_off(self, error: Exception) -> SlackError:
        cause = error.__context__
        while cause and not isinstance(cause, HTTPError):
            cause = cause.__context__
        if isinstance(cause, HTTPError):  # only the text of a refusal is missing
            return self._refusal(cause.code, "", dict(cause.headers))
        return SlackError(f"Slack's answer was lost ({type(error).__name__})", Fault.ANSWER_LOST)

    def _refusal(self, status: int, error: str, headers: Mapping[str, Any]) -> SlackError:
        if status == 429:
            wait = str({name.lower(): v for name, v in headers.items()}.get("retry-after"))
            asked = int(wait) if re.fullmatch(r"[0-9]{1,9}", wait) else _USUAL_RETRY_AFTER
            seconds = min(asked, _LONGEST_RETRY_AFTER)
            return SlackError(f"Slack's rate limit asks for {seconds} s", Fault.TEMPORARY, seconds)
        if status == 504:  # a gateway passed the call on, and tired of waiting
            return SlackError("Slack's answer was lost (HTTP 504)", Fault.ANSWER_LOST)
        if status >= 500:
            return SlackError(f"Slack is failing (HTTP {status})", Fault.TEMPORARY)
        if not re.fullmatch(r"[a-z_]{1,60}", error):
            reason = f"the answer (HTTP {status}) is not Slack's: check the URL, and any proxy"
            return SlackError(reason, Fault.SET_UP)
        fault, advice = _ERRORS.get(error, (Fault.SET_UP, ""))
        if fault is Fault.CHANNEL and CHANNEL in advice and not self._settings.token:
            advice = _NEW_WEBHOOK
        reason = ": ".join(filter(None, (f"Slack answered {error}", advice)))
        return SlackError(self._settings.clean(reason), fault)


def _body(content: Content) -> dict[str, Any]:
    unformatted = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    return {"text": content.text, "blocks": content.blocks or None, **_AS_WRITTEN, **unformatted}
