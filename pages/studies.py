"""The paper's other experiments, on my footage."""

from evaluation.studies import OTHER
from evaluation.ui import address
from evaluation.ui.studies import show_study, study_titles

show_study(address.segments("Study", "study", study_titles(OTHER), label_visibility="collapsed"))
