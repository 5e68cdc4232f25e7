"""OpenAI's HTTP API in front of an `LLM`. docs/server.md describes it."""
