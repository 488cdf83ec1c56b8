"""The text and HTML reports. Titles and columns are those that Zexus's users may parse."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

from ._stats import HotLoop, InstructionStats

_WIDTH = 80
_STYLE = (
    "body { font-family: sans-serif; margin: 2em } table { border-collapse: collapse }"
    " th, td { padding: 0.2em 1em; text-align: right; border-bottom: 1px solid #ccc }"
)
# The alignment and width of each column.
_LAYOUT = {
    "IP": ">6",
    "Start": ">6",
    "End": ">6",
    "Opcode": "<20",
    "Avg/iter (μs)": ">15",
}


class _Table(NamedTuple):
    title: str
    note: str
    rows: list[dict[str, str]]
    columns: list[str]


def _printable(text: str) -> str:
    return text if text.isprintable() else ascii(text)[1:-1]


def _instruction(stats: InstructionStats) -> dict[str, str]:
    return {
        "IP": str(stats.ip),
        "Opcode": _printable(str(stats.opcode)),
        "Count": f"{stats.count:,}",
        "Avg (μs)": f"{stats.avg_time() * 1e6:.2f}",
        "Total (ms)": f"{stats.total_time * 1e3:.2f}",
    }


def _loop(loop: HotLoop) -> dict[str, str]:
    return {
        "Start": str(loop.start_ip),
        "End": str(loop.end_ip),
        "Iterations": f"{loop.iterations:,}",
        "Total (ms)": f"{loop.total_time * 1e3:.2f}",
        "Avg/iter (μs)": f"{loop.to_dict()['avg_iteration_us']:.2f}",
    }


@dataclass
class Report:
    summary: dict[str, Any]
    top_n: int
    hottest: list[InstructionStats]
    slowest: list[InstructionStats] | None
    loops: list[HotLoop]
    warnings: list[str]

    def _facts(self) -> dict[str, str]:
        it = self.summary
        overhead = f"{it['overhead_percentage']:.2f}% ({it['profiling_overhead_ms']:.2f}ms)"
        return {
            "Profiling Level": it["profiling_level"],
            "Total Instructions": f"{it['total_instructions']:,}",
            "Unique Instructions": f"{it['unique_instructions']:,}",
            "Total Time": f"{it['total_time_sec']:.4f} seconds",
            "Instructions/Second": f"{it['instructions_per_sec']:,.0f}",
            "Profiling Overhead": overhead,
            "Hot Loops Detected": str(it["hot_loops_detected"]),
        }

    def _tables(self) -> Iterator[_Table]:
        top = f"Top {self.top_n}"
        rows = [_instruction(stats) for stats in self.hottest]
        columns = ["IP", "Opcode", "Count", "Avg (μs)", "Total (ms)"]
        yield _Table(f"{top} Hottest Instructions", "by count", rows, columns)
        if self.slowest is not None:
            rows = [_instruction(stats) for stats in self.slowest]
            columns = ["IP", "Opcode", "Total (ms)", "Count", "Avg (μs)"]
            yield _Table(f"{top} Slowest Instructions", "by total time", rows, columns)
        if self.loops:
            rows = [_loop(loop) for loop in sorted(self.loops, key=lambda it: -it.iterations)]
            yield _Table("Hot Loops", ">1000 iterations", rows, list(rows[0]))

    def text(self) -> str:
        rule, double_rule = "-" * _WIDTH, "=" * _WIDTH
        lines = [double_rule, "ZEXUS VM INSTRUCTION PROFILING REPORT", double_rule]
        lines += ["", "SUMMARY", rule]
        lines += [f"{name + ':':23}{value}" for name, value in self._facts().items()]
        lines += [f"{'Warning:':23}{_printable(warning)}" for warning in self.warnings]
        lines += ["", "MOST COMMON OPCODES", rule]
        for opcode, count in self.summary["most_common_opcodes"].items():
            percent = 100 * count / max(self.summary["total_instructions"], 1)
            lines.append(f"  {_printable(str(opcode)):20} {count:10,} ({percent:5.1f}%)")
        for title, note, rows, columns in self._tables():
            head, *body = (
                " ".join(format(row[column], _LAYOUT.get(column, ">12")) for column in columns)
                for row in [{column: column for column in columns}, *rows]
            )
            lines += ["", f"{title.upper()} ({note})", rule, head, rule, *body]
        return "\n".join([*lines, "", double_rule])

    def html(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

        parts = [
            '<!DOCTYPE html>\n<html lang="en">\n<head><meta charset="utf-8">',
            f"<title>Zexus VM Profiling Report</title><style>{_STYLE}</style></head>",
            "<body><h1>Zexus VM Instruction Profiling Report</h1>",
            *(f"<p>Warning: {escape(warning)}</p>" for warning in self.warnings),
            "<h2>Summary</h2><table>",
            *(row("td", list(fact)) for fact in self._facts().items()),
            "</table>",
        ]
        for title, _, rows, columns in self._tables():
            parts += [f"<h2>{escape(title)}</h2><table>", row("th", columns)]
            parts += [row("td", [cells[column] for column in columns]) for cells in rows]
            parts.append("</table>")
        return "\n".join([*parts, "</body>", "</html>", ""])
