"""The MCP adapter: tools over AgentService. It holds wording and sizes, and no rule."""
