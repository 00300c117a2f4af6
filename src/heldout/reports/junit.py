"""JUnit XML: a suite for each file, and a case for each finding, problem or group of unverified evaluations."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from heldout.errors import printable
from heldout.findings import UNVERIFIED, Problem, Report
from heldout.location import Location
from heldout.reports.annotations import PROBLEM_NAME, prefix_cell
from heldout.reports.context import Context
from heldout.reports.full import format_finding, format_group
from heldout.reports.terminal import format_footer
from heldout.reports.unverified import group_unverified


def render(report: Report, context: Context) -> str:
    context = context._replace(colour=False)
    root = Element("testsuites", name="heldout")
    suites: dict[str, Element] = {}
    names: Counter[str] = Counter()

    def add_case(at: Location | Problem, title: str) -> Element:
        path = printable(context.relative(at.path))
        if path not in suites:
            suites[path] = SubElement(root, "testsuite", name=path)
        name = printable(f"{title} at {context.place(at)}")
        names[name] += 1  # GitLab shows only the first of two cases with one name
        name += f" ({names[name]})" if names[name] > 1 else ""
        line = str(context.raw_line(at))
        return SubElement(suites[path], "testcase", name=name, classname=path, file=path, line=line)

    for finding in report.findings:
        outcome = SubElement(
            add_case(finding.at, f"{finding.code} {finding.name}"),
            "skipped" if finding.level == "note" else "failure",  # a note fails nothing
            message=prefix_cell(finding.at, finding.message),
        )
        outcome.text = "\n".join(format_finding(finding, context))
    for group in group_unverified(report, per_file=True):
        tag = "failure" if group.is_failure else "skipped"
        outcome = SubElement(
            add_case(group.at, UNVERIFIED), tag, message=prefix_cell(group.at, group.message)
        )
        outcome.text = "\n".join(format_group(group, context))
    for problem in report.problems:
        SubElement(add_case(problem, PROBLEM_NAME), "error", message=prefix_cell(problem, problem.message))

    # Some services reject a report with no case in it.
    summary = SubElement(root, "testsuite", name="heldout")
    summary_case = SubElement(summary, "testcase", name="summary", classname="heldout")
    lines = [*map(printable, report.protocol), *format_footer(report, context)]
    SubElement(summary_case, "system-out").text = "\n".join(lines)

    tags_by_attribute = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, *root):
        element.attrib |= {name: str(len(list(element.iter(tag)))) for name, tag in tags_by_attribute.items()}
    indent(root)
    # ASCII, with character references, is right whatever the encoding of the stream.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "us-ascii").decode()}\n'
