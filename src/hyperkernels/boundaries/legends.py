"""A legend beside its axes, in room that is theirs."""

import math
from typing import Any

from matplotlib.patches import Patch

_GAP = 0.02  # of the axes' width


def draw_legend(ax: Any, entries: list[tuple[Patch, str]], title: str | None) -> None:
    # The texts are set afterwards: Matplotlib would drop "_a" and typeset "$1 to $5".
    def placed(**style: Any) -> Any:
        legend = ax.legend(
            [patch for patch, _ in entries],
            ["label"] * len(entries),
            loc="upper left",
            bbox_to_anchor=(1 + _GAP, 1),
            borderaxespad=0,
            borderpad=0,
            handlelength=1,
            handletextpad=0.4,
            columnspacing=0.8,
            frameon=False,
            title=title,
            **style,
        )
        for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
            text.set(text=name, parse_math=False, usetex=False)
        return legend

    slot = ax.get_position(original=True)
    room, legend = slot.transformed(ax.figure.transSubfigure), placed()
    size, font = legend.get_window_extent(), legend.get_texts()[0].get_fontsize()
    if size.height > 0.8 * room.height or size.width > 0.35 * room.width:
        columns = math.ceil(0.6 * size.height / (0.8 * room.height))
        legend = placed(fontsize=0.7 * font, ncols=columns, labelspacing=0.25)
    if ax.figure.get_layout_engine() is None:  # so nothing else will make room for it
        share = legend.get_window_extent().width / room.width + 2 * _GAP
        if share > 0.6:
            legend.set_bbox_to_anchor((1, 1))
            legend.set(loc="upper right", frame_on=True, clip_on=True)
            for text in legend.get_texts():
                text.set(clip_on=True, clip_box=ax.bbox)
        else:
            ax.set_position([slot.x0, slot.y0, slot.width * (1 - share), slot.height])
            ax.set_in_layout(True)
