"""The pocket editor: where it lies, and the few phrases it knows."""

import json
from pathlib import Path

from gs_syncnoise.support.errors import InputError

POCKET = Path(__file__).with_name("pocket")
DEFAULT_EDITOR = "timbrooks/instruct-pix2pix"


def local_folder(model: str) -> Path | None:
    """The folder that `--model` names, unless it is a name on the hub."""
    folder = POCKET if model == "pocket" else Path(model).expanduser()
    return folder if folder.is_dir() else None


def understood(model: str, prompt: str) -> str:
    """The prompt as this model should read it. A model that lists its phrases refuses any other."""
    if not prompt.strip():
        raise InputError('The prompt is empty. Say what to change, as in --prompt "make it look like autumn".')
    folder = local_folder(model)
    if folder is None or not (folder / "instructions.json").is_file():
        return prompt
    looks = json.loads((folder / "instructions.json").read_bytes())
    phrase = " ".join(prompt.lower().split()).rstrip(".! ")
    if not any(phrase in phrases for phrases in looks):
        known = "".join(f"\n  {' | '.join(phrases)}" for phrases in looks)
        raise InputError(
            f"The pocket editor does not know {prompt!r}. Leave out --model to use InstructPix2Pix, "
            f"or use one of these:{known}"
        )
    return phrase
