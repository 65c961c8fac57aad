"""AgentService: what the MCP tools call."""
