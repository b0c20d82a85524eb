"""The DSPy signatures, and the adapter that writes their prompts and reads their replies."""

import re
from typing import Any

from xeforge.llm.libraries import dspy
from xeforge.llm.prompt import CHANGE_FORMAT, RULES, SECTIONS, Sections

_OUTPUTS = {
    "analysis": "brief reasoning: where the time goes, what to change, and why that is right for every input",
    "change": CHANGE_FORMAT,
    "reason": "one sentence for the user: what changed, and why that helps",
    "knowledge_ids": "the ids of the knowledge entries that you used, separated by commas; may be empty",
}


def signature(role: str, sections: Sections) -> Any:
    """It has only the inputs that this prompt fills."""
    fields = {name: (str, dspy.InputField(desc=SECTIONS[name])) for name in sections}
    fields |= {name: (str, dspy.OutputField(desc=text)) for name, text in _OUTPUTS.items()}
    return dspy.Signature(fields, f"{role}\n\n{RULES}")


class TolerantAdapter(dspy.XMLAdapter):  # type: ignore[misc]
    """XML keeps code's indentation and `<`. Only the change matters, so no slip in the tags loses it."""

    def __init__(self) -> None:
        super().__init__(use_json_adapter_fallback=False)

    def parse(self, signature: Any, completion: str) -> dict[str, str]:
        text = re.sub(r"\A.*?</think(ing)?>", "", completion, count=1, flags=re.DOTALL)
        fields = {name: _field(name, text) for name in _OUTPUTS}
        return fields if "<change>" in text else fields | {"change": text}


def _field(name: str, text: str) -> str:
    """From the field's tag to its end tag, or to the next field. A tag that opens a line is preferred."""
    end = rf"</{name}>|^<(?:{'|'.join(_OUTPUTS)})>|\Z"
    for start in ("^", ""):
        if found := re.findall(rf"{start}<{name}>(.*?)(?={end})", text, re.DOTALL | re.MULTILINE):
            return str(found[-1])
    return ""
