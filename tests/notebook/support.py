import linecache
import uuid


def cells(*texts):
    """Runs cells as IPython does: their text is in the line cache and in `_ih`, and in no file."""
    namespace = {"__name__": "__main__", "_ih": []}
    for text in texts:
        name = f"<cell-{uuid.uuid4().hex}>"
        linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
        namespace["_ih"].append(text)
        exec(compile(text, name, "exec"), namespace)
    return namespace
