from types import SimpleNamespace

from crisisbench.core.responses import GRADE_METRICS
from crisisbench.core.scores import Estimate
from crisisbench.reporting.html.drawing import Dot
from crisisbench.reporting.html.model_charts import ChartedModel, model_charts


def scoring(value):
    return SimpleNamespace(estimate=lambda _: Estimate(value=value, interval=None))


def test_the_cost_chart_takes_its_metrics_scale():
    models = [ChartedModel("low", scoring(1), 0.1), ChartedModel("high", scoring(5), 0.2)]
    drawing = model_charts("grades", models, [GRADE_METRICS["mean"]])[-1].drawing
    low, high = (shape.y for shape in drawing.shapes if isinstance(shape, Dot))
    assert 0 < high < low < drawing.height
