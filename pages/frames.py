"""What does that look like?"""

from evaluation.ui import address
from evaluation.ui.selection import select_results
from evaluation.ui.viewer import show_viewer

selection = select_results(with_baseline=False, live=False)
results = selection.results
names = {int(id): results.sequences[id].name for id in results.triplets["sequence"].unique()}
with selection.controls:
    sequence = address.select("Sequence", "sequence", names, width=280)
show_viewer(results.of_sequence(sequence), selection.metric)
