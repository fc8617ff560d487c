"""The viewer: what each control does to the session, and how the page follows."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import viser

from gs_syncnoise.pipeline.result import Blend
from gs_syncnoise.pipeline.viewpoints import drawable_part
from gs_syncnoise.selection.settings import Box
from gs_syncnoise.support.errors import first_line
from gs_syncnoise.support.progress import Progress
from gs_syncnoise.viewer.commands import as_typed, edit_commands
from gs_syncnoise.viewer.display import Display, Stance
from gs_syncnoise.viewer.panel import Panel, block
from gs_syncnoise.viewer.saving import Saver
from gs_syncnoise.viewer.server import Server
from gs_syncnoise.viewer.session import Session
from gs_syncnoise.viewer.stage import BoxHandles, Stage
from gs_syncnoise.viewer.tasks import Task, Tasks

_BETWEEN_REPORTS = 0.5


class App:
    """Events arrive as coroutines, in order, and only hand out work: to the tasks, or to the thread that redraws."""

    def __init__(
        self,
        server: Server,
        session: Session,
        stance: Stance,
        saver: Saver,
        prompt: str,
        name: str,
        flags: Sequence[str],
        most_shown: int,
    ) -> None:
        """`flags` are those that every `edit` command needs besides its settings."""
        self.server, self._session, self._stance, self._saver = server, session, stance, saver
        self._flags, self._most = flags, most_shown
        self.saved: Path | None = None
        self._stage, self._box = Stage(server, stance), BoxHandles(server.scene, stance, self._move_box)
        self._panel = Panel(server.gui, session.settings, prompt, name, 10.0**-stance.decimals)
        self._tasks, self._painter = Tasks(self), ThreadPoolExecutor(1)
        self._next_paint: Future[None] | None = None
        self._display: tuple[Blend | None, Display] | None = None
        self._reported = "", 0.0
        self._connect()
        self._follow_session()
        self._paint()

    def close(self) -> None:
        self._tasks.close()
        self._painter.shutdown(cancel_futures=True)
        self.server.stop()

    def _connect(self) -> None:
        def on(register: Callable[..., Any], action: Callable[[Any], object], when_idle: bool = False) -> None:
            async def handle(event: Any) -> None:
                if event.client and not (when_idle and self._tasks.busy):  # Our own changes come with no client.
                    action(event)

            register(handle)

        panel, add = self._panel, self._tasks.add
        on(panel.selecting.on_click, self._press_selecting, when_idle=True)
        on(panel.clicking.on_update, lambda _: self._listen_for_clicks())
        on(panel.boxing.on_update, lambda _: self._move_box(self._box.box if panel.boxing.value else None))
        for corner in panel.corners:
            on(corner.on_update, lambda _: self._move_box((*panel.corners[0].value, *panel.corners[1].value)))
        on(panel.preview.on_click, lambda _: add(self._editing(preview=True)), when_idle=True)
        on(panel.apply.on_click, lambda _: add(self._editing(preview=False)), when_idle=True)
        on(panel.cancel.on_click, lambda _: self._tasks.cancel())
        on(panel.undo.on_click, lambda _: add(self._undo), when_idle=True)
        on(panel.strength.on_update, lambda _: self._set_strength(), when_idle=True)
        on(panel.cameras.on_update, lambda _: add(self._draw_cameras))
        on(panel.save.on_click, lambda _: add(self._saving(None)), when_idle=True)
        on(panel.download.on_click, lambda event: add(self._saving(event.client)), when_idle=True)
        for switch in (panel.highlight, panel.before):
            on(switch.on_update, lambda _: self._repaint())

    def _press_selecting(self, _: object) -> None:
        button, text = self._panel.selecting.value, self._panel.description.value
        if button == "Invert":
            self._change_selection(lambda _: self._session.invert())
        else:
            self._select(**({"select": text} if button == "Find" else {}))

    def _listen_for_clicks(self) -> None:
        async def clicked(event: viser.SceneClickEvent) -> None:
            if self._tasks.busy:
                return
            click = self._stage.click_of(event)
            if event.modifier:
                self._change_selection(lambda progress: self._session.add_click(click, progress))
            else:
                self._select(clicks=(click,))

        self.server.scene.remove_click_callback()
        if self._panel.clicking.value:
            for modifier in (None, "shift"):
                self.server.scene.on_click(modifier=modifier)(clicked)

    def _move_box(self, box: Box | None) -> None:
        self._select(**({"box": box} if box else {}))

    def _select(self, **settings: Any) -> None:
        self._change_selection(lambda progress: self._session.select(progress, **settings))

    def _change_selection(self, change: Callable[[Progress], None]) -> None:
        def task(progress: Progress) -> None:
            change(progress)
            self._panel.highlight.value = True
            self._draw_cameras(progress)

        self._tasks.add(task)

    def _editing(self, preview: bool) -> Task:
        panel = self._panel
        prompt, values = (
            panel.prompt.value,
            {name: getattr(panel, name).value for name in ("seed", "text_guidance", "image_guidance")},
        )

        def task(progress: Progress) -> str:
            start = time.perf_counter()
            self._session.edit(prompt, preview, progress, **values)
            panel.before.value = panel.highlight.value = False
            return f"{'Previewed' if preview else 'Applied'} in {time.perf_counter() - start:.1f} s."

        return task

    def _undo(self, progress: Progress) -> str:
        self._session.undo()
        self._panel.before.value = False
        self._draw_cameras(progress)
        return "Undone."

    def _set_strength(self) -> None:
        self._session.set_strength(min(max(float(self._panel.strength.value), 0), 1))
        self._panel.before.value = False
        self._repaint()

    def _draw_cameras(self, progress: Progress) -> None:
        self._stage.draw_cameras(None)
        if self._panel.cameras.value:
            self._stage.draw_cameras(self._session.views(progress))

    def _saving(self, client: viser.ClientHandle | None) -> Task:
        """To this client's downloads, or else beside the scene."""
        top = self._session.top
        naming = (self._panel.name.value, self._panel.ending.value, top.prompt if top else "")

        def task(progress: Progress) -> str:
            if client:
                name, content = self._saver.pack(self._session.scene, *naming, progress)
                client.send_file_download(name, content, save_immediately=True)
            else:
                self.saved = self._saver.save(self._session.scene, *naming, progress)
            preview = ["It is only a preview: Apply makes the full edit."] if top and top.is_preview else []
            return " ".join([f"Sent {name}." if client else f"Saved {self.saved}.", *preview, *progress.notes])

        return task

    def began(self) -> None:
        self.advanced("Working", 0)
        self._panel.allow(True, bool(self._session.layers))

    def advanced(self, stage: str, share: float) -> None:
        """Not at every step, as the page draws the whole scene again for each message, often on the editor's GPU."""
        if stage != self._reported[0] or time.monotonic() > self._reported[1] + _BETWEEN_REPORTS:
            self._reported = stage, time.monotonic()
            self._panel.say(stage, share=share)

    def ended(self, message: str, warnings: list[str], failed: bool) -> None:
        if error := self._repaint().exception():
            message, failed = f"{message} The scene could not be drawn: {first_line(error)}.", True
        if not self._tasks.busy:
            self._follow_session()
        self._panel.say(message, warnings, failed)

    def _follow_session(self) -> None:
        session, panel = self._session, self._panel
        box = session.choice.settings.get("box")
        self._box.show(box)
        panel.boxing.value = box is not None
        for index, corner in enumerate(panel.corners):
            corner.visible, corner.value = box is not None, box[3 * index : 3 * index + 3] if box else corner.value
        lines = [
            f"{number}. {layer.prompt}{' (preview)' * layer.is_preview}"
            for number, layer in enumerate(session.layers, 1)
        ]
        panel.history.content = block("log", lines)
        panel.strength.value = (session.top or session).settings.strength
        panel.allow(False, bool(session.layers))

    def _repaint(self) -> Future[None]:
        """A paint that has not begun will show the latest state, so a dragged slider makes no queue."""
        if self._next_paint is None or self._next_paint.running() or self._next_paint.done():
            self._next_paint = self._painter.submit(self._paint)
        return self._next_paint

    def _paint(self) -> None:
        session, panel, layers = self._session, self._panel, self._session.layers
        blend = layers[-1].blend if layers else None
        if self._display is None or self._display[0] is not blend:
            start, end = (blend.start, blend.end) if blend else (drawable_part(session.original, Progress()),) * 2
            self._display = blend, Display(start, end, self._stance, self._most)
        display = self._display[1]
        chosen = session.chosen(display.count)
        strength = layers[-1].settings.strength if layers and not panel.before.value else 0
        self._stage.draw(display.arrays(strength, chosen if panel.highlight.value else None))

        thinned = f", of which {len(display.rows):,} are drawn" if len(display.rows) < display.count else ""
        editor = (
            "the pocket editor, a small test model" if session.settings.model == "pocket" else session.settings.model
        )
        panel.about.content = block(
            "banner", [f"{session.path.name}: {display.count:,} splats{thinned}", f"Editor: {editor}"], "opacity: .7"
        )
        selected = (
            "Nothing is selected, so all is edited."
            if chosen is None
            else f"{int(chosen.sum()):,} splats are selected."
        )
        panel.selected.content = block("definition", [selected], "opacity: .7")
        commands = [as_typed(words) for words in edit_commands(session.path, layers, self._flags)]
        panel.command.content = block("code", commands, "font-family: monospace; user-select: all")
