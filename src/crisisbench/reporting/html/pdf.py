"""A drawing as a PDF, with its font embedded as publishers ask."""

import io

from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas

from crisisbench.reporting.html.drawing import Chart, Dot, Line, Shape, Square, Text

# It ships with ReportLab.
_FONT = "Vera"


def pdf_of(chart: Chart) -> bytes:
    registerFont(TTFont(_FONT, f"{_FONT}.ttf"))
    file, (width, height, shapes) = io.BytesIO(), chart.drawing
    canvas = Canvas(file, (width, height), invariant=True, initialFontName=_FONT)
    canvas.setTitle(chart.title)
    canvas.translate(0, height)
    for shape in shapes:
        canvas.saveState()
        canvas.setFillColor(shape.colour)
        canvas.setStrokeColor(shape.colour)
        _paint(canvas, shape)
        canvas.restoreState()
    canvas.save()
    return file.getvalue()


def _paint(canvas: Canvas, shape: Shape) -> None:
    match shape:
        case Line():
            canvas.setLineWidth(shape.width)
            canvas.line(shape.x1, -shape.y1, shape.x2, -shape.y2)
        case Dot():
            canvas.setLineWidth(1.5)
            canvas.setFillColor("#ffffff" if shape.hollow else shape.colour)
            canvas.circle(shape.x, -shape.y, shape.radius, fill=1)
        case Square():
            canvas.setFillAlpha(shape.opacity)
            canvas.rect(shape.x, -shape.y, shape.side, -shape.side, stroke=0, fill=1)
        case Text():
            canvas.translate(shape.x, -shape.y)
            canvas.rotate(shape.turn)
            canvas.setFont(_FONT, shape.size)
            before = {"start": 0, "middle": 0.5, "end": 1}[shape.anchor]
            canvas.drawString(-before * canvas.stringWidth(shape.text), 0, shape.text)
