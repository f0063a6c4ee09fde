"""Charts, built with Altair, in one file for each subject. Those of scores are offered here.

Altair is slow to import, so the command line loads this package only to write an HTML report.
"""

from evaluation.report.charts.scores import frame_curves as frame_curves
from evaluation.report.charts.scores import legend as legend
from evaluation.report.charts.scores import loss_spread as loss_spread
from evaluation.report.charts.scores import precision_cost as precision_cost
from evaluation.report.charts.scores import quality_against_time as quality_against_time
from evaluation.report.charts.scores import quality_by_motion as quality_by_motion
from evaluation.report.charts.scores import quality_by_time as quality_by_time
