"""The workbench as an MCP server. The docstrings below are what an agent reads."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from xeforge.agent.replies import Finalised, Verdict
from xeforge.agent.tree import Choices
from xeforge.agent.workbench import OPEN_STAGE, Workbench
from xeforge.errors import XeforgeError

Reply = TypeVar("Reply")

_INSTRUCTIONS = (
    "xeforge checks and times your changes to a Triton kernel file. Call brief, submit changes until you are "
    "content, then finalise. Do not edit the kernel file or the output folder: only finalise writes a "
    "result. `kernel` is always the path of the user's original file."
)
_READS = ToolAnnotations(read_only_hint=True)


def server_for(workbench: Workbench) -> MCPServer[None]:
    # One thread for all calls: it puts them in order, and workers die with the thread that started them.
    thread = ThreadPoolExecutor(1)

    async def in_turn(work: Callable[[], Reply]) -> Reply:
        try:
            return await asyncio.wrap_future(thread.submit(work))
        except XeforgeError as error:
            raise ToolError(str(error)) from None

    @contextlib.asynccontextmanager
    async def lifespan(server: MCPServer[None]) -> AsyncIterator[None]:
        try:
            yield
        finally:
            workbench.interrupt()  # the client has gone, perhaps in the middle of a call
            thread.shutdown(cancel_futures=True)
            workbench.close()

    server = MCPServer("xeforge", instructions=_INSTRUCTIONS, lifespan=lifespan, log_level="WARNING")

    @server.tool(structured_output=False)
    async def brief(
        kernel: str,
        stage: str = OPEN_STAGE,
        trial: int | None = None,
        device: str | None = None,
        spec: str | None = None,
        driver: str | None = None,
    ) -> str:
        """The task of one stage, the code, what was observed of it, and the rules that a change must keep.

        The first call runs xeforge's own rules, which can take a minute or two. `trial` is the code to start
        from; by default the best so far. `device` is the target, such as arc-b70. `spec` (a YAML file) or
        `driver` (a script or pytest file) says how the kernel is called. These three are remembered, and
        changing one starts the trials afresh.
        """
        choices = Choices(device, Path(spec) if spec else None, Path(driver) if driver else None).resolved()
        return await in_turn(lambda: workbench.brief(Path(kernel), stage, trial, choices))

    @server.tool(annotations=_READS, structured_output=False)
    async def knowledge(query: str = "", device: str | None = None) -> str:
        """Constraints and optimisation patterns for a GPU, by id, topic or words. No query lists the ids."""
        return await in_turn(lambda: workbench.knowledge(query, device))

    @server.tool()
    async def submit(
        kernel: str, change: str, reason: str = "", parent: int | None = None, stage: str = OPEN_STAGE
    ) -> Verdict:
        """Put a candidate through the four checks: compile, structure, numerics and speed.

        `change` is the text of the whole new file, or SEARCH/REPLACE edits as the brief shows them. Edits
        apply to trial `parent`; by default the best so far. To repair a rejected trial, make it the parent.
        A whole file's parent is by default the trial most like it.
        `reason` is one sentence for the user: what changed, and why that helps.
        """
        return await in_turn(lambda: workbench.submit(Path(kernel), change, reason, parent, stage))

    @server.tool(annotations=_READS)
    async def trials(kernel: str) -> list[Verdict]:
        """The trial tree: the input, the rules' candidates and yours, each with its parent and verdict."""
        return await in_turn(lambda: workbench.trials(Path(kernel)))

    @server.tool(annotations=_READS, structured_output=False)
    async def source(kernel: str, trial: int | None = None) -> str:
        """The file of one trial; by default the best so far."""
        return await in_turn(lambda: workbench.source(Path(kernel), trial))

    @server.tool()
    async def finalise(kernel: str) -> Finalised:
        """Check the best trials again, and write the winner and the reports to the output folder."""
        return await in_turn(lambda: workbench.finalise(Path(kernel)))

    return server
