"""Draw the chart of the first table in performance.md: python docs/images/leads.py."""

import re
from pathlib import Path

from matplotlib.figure import Figure

IMAGES = Path(__file__).resolve().parent
ROW = re.compile(r"^\| `(\w+)` \|(?:[^|]+\|){3} ([\w-]+) \| ([\d.]+) \|$", re.MULTILINE)

page = (IMAGES.parent / "performance.md").read_text(encoding="utf-8")
names, peers, figures = zip(*ROW.findall(page)[::-1], strict=True)
leads = list(map(float, figures))
figure = Figure((6.5, 3.8), 130, layout="constrained")
axes = figure.add_subplot(
    xscale="log", xlim=(0.2, 120), xlabel="Times faster than the fastest peer"
)
colours = ["#0072B2" if lead > 1 else "#D55E00" for lead in leads]
axes.barh(names, [lead - 1 for lead in leads], left=1, color=colours)
for place, (lead, peer) in enumerate(zip(leads, peers, strict=True)):
    axes.text(max(lead, 1) * 1.06, place, f"{lead:g} ({peer})", va="center", size=9)
axes.axvline(1, color="#222222", linewidth=0.8)
axes.set_xticks([0.5, 1, 2, 5, 10, 20, 50], ["0.5", "1", "2", "5", "10", "20", "50"])
axes.minorticks_off()
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(IMAGES / "leads.png")
