"""The controls of the page. All text goes in escaped."""

from collections.abc import Sequence
from html import escape

import viser

from gs_syncnoise.formats.names import WRITTEN
from gs_syncnoise.pipeline.settings import EditSettings

_STYLE = "margin: 0 .8em .5em; font-size: .8em; overflow-wrap: anywhere; white-space: pre-wrap"
_OVERLAY = (
    "position: fixed; left: 1em; bottom: 1em; z-index: 10; max-width: 45vw; max-height: 45vh; overflow: auto; "
    "padding-top: .5em; border-radius: 4px; background: #242424e8; font-size: 1.1em"
)


def block(role: str, lines: Sequence[str], style: str = "") -> str:
    text = escape("\n".join(lines))
    return text and f'<div role="{role}" style="{_STYLE}; {style}">{text}</div>'


class Panel:
    def __init__(self, gui: viser.GuiApi, settings: EditSettings, prompt: str, name: str, step: float) -> None:
        """`step` is the least that a box's corner moves by."""
        self.about = gui.add_html("")
        self.status = gui.add_html("")

        with gui.add_folder("Select"):
            self.description = gui.add_text("Object", settings.select or "", hint='Such as "the bear".')
            self.selecting = gui.add_button_group("Selection", ("Find", "Invert", "Clear"))
            self.clicking = gui.add_checkbox("By a click", False, hint="Click an object. Shift and a click adds one.")
            self.boxing = gui.add_checkbox(
                "By a box", False, hint="Drag the arrows on its lid. The middle ones move it whole."
            )
            self.corners = [gui.add_vector3(label, (0, 0, 0), step=step, visible=False) for label in ("From", "To")]
            self.highlight = gui.add_checkbox("Highlight", True)
            self.selected = gui.add_html("")

        with gui.add_folder("Edit"):
            self.prompt = gui.add_text("Prompt", prompt, hint='An instruction, such as "make it look like autumn".')
            self.seed = gui.add_number("Seed", settings.seed, step=1)
            self.text_guidance = gui.add_number(
                "Text guidance", float(settings.text_guidance), min=0, step=0.01, hint="Raise it for a bolder edit."
            )
            self.image_guidance = gui.add_number(
                "Image guidance", float(settings.image_guidance), min=0, step=0.01, hint="Raise it to stay closer."
            )
            self.preview = gui.add_button("Preview", color="gray")
            self.apply = gui.add_button("Apply")
            self.cancel = gui.add_button("Cancel", color="red")

        with gui.add_folder("Compare"):
            self.before = gui.add_checkbox("Show before", False)
            self.strength = gui.add_slider("Strength", 0.0, 1.0, 0.01, float(settings.strength))
            self.cameras = gui.add_checkbox("Show cameras", False)
            self.history = gui.add_html("")
            self.undo = gui.add_button("Undo", color="gray")

        with gui.add_folder("Keep"):
            self.name = gui.add_text("File name", name, hint="Left empty, a free name is made.")
            self.ending = gui.add_dropdown("Format", sorted(WRITTEN, key=".ply".__ne__))
            self.save = gui.add_button("Save")
            self.download = gui.add_button("Download", color="gray")
            self.command = gui.add_html("")

    def say(self, message: str, warnings: Sequence[str] = (), failed: bool = False, share: float | None = None) -> None:
        """Over the scene, where it is seen however far the controls are scrolled, and moves none of them."""
        said = block("alert" if failed else "status", [message], "color: #ff8787" * failed)
        said += block("note", warnings, "color: #ffd43b")
        said += (
            "" if share is None else f'<progress value="{share}" style="width: 18em; margin: 0 .7em .5em"></progress>'
        )
        self.status.content = said and f'<div style="{_OVERLAY}">{said}</div>'

    def allow(self, busy: bool, edited: bool) -> None:
        self.cancel.disabled = not busy
        for control in (self.preview, self.apply, self.save, self.download):
            control.disabled = busy
        self.undo.disabled = self.strength.disabled = busy or not edited
        self.before.disabled = not edited
