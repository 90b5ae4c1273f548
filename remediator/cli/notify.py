"""`remediator notify test`."""

import time
from collections.abc import Callable
from typing import TypeVar

import click

from remediator.model.errors import UserFacingError
from remediator.notify.blocks import Content, fallback, header, section
from remediator.notify.settings import CHANNEL, TOKEN, WEBHOOK_URL, slack_settings
from remediator.notify.slack import Slack, SlackError

_LONGEST_WAIT_SECONDS = 10

T = TypeVar("T")


@click.group()
def notify() -> None:
    """Check the Slack settings."""


@notify.command()
def test() -> None:
    """Send a test message to Slack.

    The settings come from the GPU_WARDEN_SLACK_* environment variables, which docs/slack.md
    describes. With a bot token, the command also edits the message and replies to it. It needs no
    cluster or database.

    The exit code is 0 if everything worked, and 2 if not.
    """
    settings = slack_settings()
    if settings is None:
        raise UserFacingError(f"Slack is not set up: set {WEBHOOK_URL}, or {TOKEN} and {CHANNEL}")
    slack = Slack(settings)
    title = "Test of gpu-warden" + (f" ({settings.cluster})" if settings.cluster else "")

    def saying(words: str) -> Content:
        return Content(fallback(title), [header(title), section([words])])

    posted = _check("post a message", lambda: slack.post(saying("Incidents will be posted here.")))
    if posted:
        edited = saying("Incidents will be posted here, and kept up to date.")
        _check("edit it", lambda: slack.edit(posted, edited))
        words = "The steps of each repair will be posted in its thread."
        _check("reply in its thread", lambda: slack.reply(posted, Content(words, [])))


def _check(what: str, call: Callable[[], T]) -> T:
    try:
        try:
            result = call()
        except SlackError as error:
            if not 0 < error.retry_after <= _LONGEST_WAIT_SECONDS:
                raise
            time.sleep(error.retry_after)
            result = call()
    except SlackError as error:
        raise UserFacingError(f"could not {what}: {error}") from None
    click.echo(f"ok: {what}")
    return result
