"""A GPU's times, kernel by kernel and beside the CPU's, as HTML."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape

from explorer.base import units
from explorer.base.errors import HloError
from explorer.runtime.runs import GpuKernelTime, GpuTiming, KernelTimes

MUTED = "color:var(--jp-ui-font-color2,#6b7480)"
_MOST_KERNELS = 40
_CELL = "padding:2px 8px;white-space:nowrap;border-bottom:1px solid var(--jp-border-color3,#8882)"


def gpu_table(gpu: GpuTiming, median: float, cpu: KernelTimes | HloError) -> str:
    """`cpu` may be the reason that there are no such times."""
    on_cpu = cpu.seconds if isinstance(cpu, KernelTimes) else {}
    slowest = set(sorted(gpu.kernels, key=lambda kernel: -kernel.median * kernel.launches)[:_MOST_KERNELS])
    whole = units.duration(cpu.whole_run) if isinstance(cpu, KernelTimes) else ""
    rows = [
        _row(["Kernel", "Launches", "GPU", "Bandwidth", "Share of peak", "CPU"], f"{MUTED};font-weight:500", "th"),
        *(_kernel_row(kernel, on_cpu.get(kernel.name)) for kernel in gpu.kernels if kernel in slowest),
        _row(["Whole program", "", units.duration(median), "", "", whole], "font-weight:600"),
        _row(["Upload", "", units.duration(gpu.upload), "", "", ""], MUTED),
        _row(["Download", "", units.duration(gpu.download), "", "", ""], MUTED),
    ]
    notes = ["A kernel's time is that of one launch, measured with events. Its bytes are counted from the shapes."]
    if gpu.peak_bandwidth:
        peak = units.bandwidth(gpu.peak_bandwidth)
        notes.append(f"The peak, {peak}, is calculated from the memory's clock and width.")
    if any((kernel.fraction_of_peak or 0) > 1 for kernel in gpu.kernels):
        notes.append("Data that stays in the L2 cache can pass it.")
    if isinstance(cpu, HloError):
        notes.append(f"The CPU was not timed: {cpu.cause}.")
    if len(gpu.kernels) > _MOST_KERNELS:
        notes.append(f"These are the {_MOST_KERNELS} slowest of {len(gpu.kernels):,} kernels.")
    return (
        '<div style="max-height:260px;overflow:auto;line-height:1.5">'
        f'<table style="width:100%;border-collapse:collapse;font-variant-numeric:tabular-nums">{"".join(rows)}</table>'
        f'</div><div style="{MUTED};line-height:1.5;margin:4px 0">{escape(" ".join(notes))}</div>'
    )


def _kernel_row(kernel: GpuKernelTime, on_cpu: float | None) -> str:
    bandwidth = "" if kernel.bandwidth is None else units.bandwidth(kernel.bandwidth)
    share = "" if kernel.fraction_of_peak is None else _meter(kernel.fraction_of_peak)
    cpu = "" if on_cpu is None else units.duration(on_cpu / kernel.launches)
    return _row([escape(kernel.name), f"{kernel.launches:,}", units.duration(kernel.median), bandwidth, share, cpu])


def _meter(fraction: float) -> str:
    filled = f"{min(fraction, 1):.1%}"
    paint = f"linear-gradient(90deg,var(--jp-brand-color1,#1976d2) {filled},#8883 {filled})"
    return f'{fraction:.0%} <span style="display:inline-block;width:90px;height:8px;background:{paint}"></span>'


def _row(cells: Sequence[str], style: str = "", tag: str = "td") -> str:
    sides = ["left", *["right"] * len(cells)]
    html = (f'<{tag} style="{_CELL};text-align:{side};{style}">{cell}</{tag}>' for side, cell in zip(sides, cells))
    return f"<tr>{''.join(html)}</tr>"
