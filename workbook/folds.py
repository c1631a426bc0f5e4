"""The saved result of a prediction is folded away, so that a reader who opens a lesson can still guess."""

from html import escape
from typing import Any

Output = dict[str, Any]

START = "<details><summary>Predict first, then run the cell. Or open its saved result.</summary>"
END = "</details>"


def predicted(cells: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The code cells between a **Predict** and its answer."""
    found: list[dict[str, Any]] = []
    question = None
    for position, cell in enumerate(cells):
        if "answer" in cell["metadata"].get("tags", []):
            found += [] if question is None else cells[question:position]
            question = None
        elif cell["cell_type"] == "markdown" and "**Predict" in "".join(cell["source"]):
            question = position
    return [cell for cell in found if cell["cell_type"] == "code"]


def folded(output: Output) -> Output:
    """Every viewer prefers HTML, and keeps a fold even in an untrusted notebook. A run replaces it."""
    if output["output_type"] == "stream":
        metadata = {"stream": output["name"]}
        output = {"output_type": "display_data", "data": {"text/plain": output["text"]}, "metadata": metadata}
    data, metadata = output["data"], output["metadata"] | {"had_html": "text/html" in output["data"]}
    if "text/html" in data:
        inside = data["text/html"]
    elif "image/png" in data:
        width, alt = metadata["image/png"]["width"], escape(metadata["alt"])
        inside = f'<img src="data:image/png;base64,{data["image/png"]}" width="{width}" alt="{alt}">'
    else:
        inside = f"<pre>{escape(data['text/plain'])}</pre>"
    return output | {"data": data | {"text/html": START + inside + END}, "metadata": metadata}


def unfolded(output: Output) -> Output:
    """The output as its cell gave it."""
    metadata = dict(output.get("metadata", {}))
    if "had_html" not in metadata:
        return output
    data = {kind: "".join(content) for kind, content in output["data"].items()}
    if "stream" in metadata:
        return {"output_type": "stream", "name": metadata["stream"], "text": data["text/plain"]}
    inside = data.pop("text/html").removeprefix(START).removesuffix(END)
    if metadata.pop("had_html"):
        data["text/html"] = inside
    return output | {"data": data, "metadata": metadata}
