"""Show a diagnosis and its plan: what is wrong, how we know, and what will be done."""

import re
import textwrap
from collections import defaultdict

from rich.console import Console
from rich.text import Text

from remediator.cli.outline import Entry, outline
from remediator.cli.terminal import console, print_json
from remediator.context.diagnosis import Diagnosis
from remediator.model.catalog import Severity, codes_with
from remediator.model.finding import Finding, Unchecked
from remediator.model.step import Step
from remediator.model.text import count, printable, some_of
from remediator.model.traits import Trait
from remediator.remedy.engine import wording_of

_COLOURS = {Severity.CRITICAL: "bold red", Severity.WARNING: "bold yellow", Severity.INFO: "cyan"}
_COMMANDS = ("kubectl ", "helm ", "sudo ", "remediator ")
_BETWEEN_COMMANDS = re.compile(rf"(?<=:) (?={'|'.join(_COMMANDS)})|(?<!\.) (?=Or |Also: )")
_QUOTED = re.compile(r"`[^`]*`")
_MOST_GAPS = 20
_STEP_FIELDS = (
    *("action", "node", "pod", "pod_uid", "finding", "finding_id"),
    *("blocked_by", "blocked_reason", "workflow", "stage"),
)


def show(output: str, diagnosis: Diagnosis, plan: list[Step] | None, heading: str = "") -> None:
    """`plan` is None where none was made."""
    if output == "json":
        _show_json(diagnosis, plan or [])
        return
    page = _Page(console())
    page.findings(diagnosis.findings)
    if plan is not None and (plan or diagnosis.findings):
        page.plan(plan, heading)
    if diagnosis.unchecked:
        page.unchecked(diagnosis.unchecked)
    page.line("", _totals(diagnosis))


def _show_json(diagnosis: Diagnosis, plan: list[Step]) -> None:
    document = {
        "version": 1,
        "findings": [finding.cut() for finding in diagnosis.findings],
        "plan": [{name: getattr(step, name) for name in _STEP_FIELDS} for step in plan],
        "unchecked": diagnosis.unchecked,
    }
    print_json(document)


def _totals(diagnosis: Diagnosis) -> str:
    checked = f"Looked at {count(len(diagnosis.nodes), 'node')}"
    severities = [finding.severity for finding in diagnosis.findings]
    totals = [f"{severities.count(each)} {each}" for each in Severity if each in severities]
    if totals:
        return f"{checked}: {', '.join(totals)}."
    return f"{checked}: nothing wrong{' in what could be checked' if diagnosis.unchecked else ''}."


def _pods(finding: Finding) -> str:
    shown = finding.pods[:4]
    rest = (finding.pod_count or len(finding.pods)) - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if rest else "")


def _wrap(text: str, width: int, bullet: str) -> list[str]:
    lines = textwrap.wrap(
        _QUOTED.sub(lambda command: command[0].replace(" ", "\0"), text),
        width,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line.replace("\0", " ") for line in lines]


class _Page:
    def __init__(self, out: Console) -> None:
        self._out = out

    def line(self, indent: str, *parts: str | Text) -> None:
        safe = [printable(part) if isinstance(part, str) else part for part in parts]
        self._out.print(Text.assemble(indent, *safe), soft_wrap=True)

    def field(self, indent: str, label: str, *texts: str, bullet: str = "") -> None:
        """Prose is wrapped in a terminal; ids are never split, nor is a command to paste."""
        width = max(40, self._out.width - len(indent) - 10)
        for text in map(printable, texts):
            if text.startswith(_COMMANDS):
                lines = [f"  {text}"]
            else:
                lines = _wrap(text, width, bullet) if self._out.is_terminal else [bullet + text]
            for line in lines:
                self.line(indent, Text(f"{label:<10}", "dim"), line)
                label = ""

    def findings(self, findings: list[Finding]) -> None:
        for heading, entries in outline(findings).items():
            self.line("", Text(printable(heading), "bold"))
            for entry in entries:
                self._entry(entry, "  ")

    def _entry(self, entry: Entry, indent: str, *, symptom: bool = False) -> None:
        finding = entry.finding
        severity = Text(f"{finding.severity.upper():<10}", _COLOURS[finding.severity])
        about = f"{finding.confidence}, a symptom of the above" if symptom else finding.confidence
        self.line(indent, severity, Text(finding.code, "bold"), f" ({about})")
        self.field(indent, "", finding.summary)
        if len(entry.nodes) > 1:
            self.field(
                indent,
                "nodes",
                f"{some_of(entry.nodes, 8)}; the details are shown for {finding.node}",
            )
        shown = " ".join((finding.summary, *finding.evidence, finding.fix))
        if any(pod not in shown for pod in finding.cut().pods):
            self.field(indent, "pods", _pods(finding))
        self.field(indent, "evidence", *finding.evidence, bullet="- ")
        # The cause's fix comes first, and for these it is the only one.
        if not (symptom and finding.code in codes_with(Trait.CURED_WITH_ITS_CAUSE)):
            self.field(indent, "fix", *_BETWEEN_COMMANDS.split(finding.fix))
        self.line("")
        for each in entry.symptoms:
            self._entry(each, indent + "    ", symptom=True)

    def unchecked(self, gaps: list[Unchecked]) -> None:
        by_reason: dict[str, list[str]] = {}
        for gap in gaps:
            by_reason.setdefault(gap.reason, []).append(gap.what)
        self.line("", Text("Could not check", "bold"))
        for reason, what in list(by_reason.items())[:_MOST_GAPS]:
            self.line("  ", f"{some_of(what)}: {reason}")
        if len(by_reason) > _MOST_GAPS:
            self.line("  ", f"and {len(by_reason) - _MOST_GAPS:,} more, which -o json lists")
        self.line("")

    def plan(self, plan: list[Step], heading: str) -> None:
        self.line("", Text(heading, "bold"))
        if not plan:
            self.line("  ", "No automatic repair is needed, or none is safe.")
        numbers: defaultdict[str, int] = defaultdict(int)
        for step in plan:
            numbers[step.node] += 1
            what = " ".join(filter(None, (wording_of(step.action).to_do, step.pod)))
            self.line("  ", f"{step.node}  {numbers[step.node]}. {what}")
            if step.blocked_by:
                held = Text(f"held by {step.blocked_by}: ", "yellow")
                self.line(" " * (len(step.node) + 7), held, step.blocked_reason or "")
        self.line("")
