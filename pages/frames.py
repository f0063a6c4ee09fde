"""What does that look like?"""

from collections import Counter

from evaluation.ui import address, blocks
from evaluation.ui.selection import box_width, select_results
from evaluation.ui.viewer import show_viewer

selection = select_results(with_baseline=False, live=False)
results = selection.results
lengths = Counter[int](results.triplets["sequence"].tolist())
names = {id: results.sequences[id].name for id in lengths}
with selection.controls:
    sequence = address.select("Sequence", "sequence", names, width=box_width(names))
asked = address.chosen("sequence", dict.fromkeys(results.sequences, ""), sequence)
if asked != sequence:
    missing = f"No frame of {results.sequences[asked].name} has been scored."
    blocks.say("unscored", [f"{missing} This is {names[sequence]}."], "error")
show_viewer(results.of_sequence(sequence), selection.metric, lengths)
