"""A coding agent as the proposer. The MCP server and the commands are two fronts of `Workbench`."""
