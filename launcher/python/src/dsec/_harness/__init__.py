"""What the adapters for agent harnesses share. docs/harnesses.md is their manual."""
