"""The one member of the team that needs code. The rest are in threadline.yaml, which names this one."""

from pathlib import Path

from threadline import Agent, App, tool

NOTES = Path(__file__).parent / "notes"
MAX_LINES = 20


@tool(read_only=True)
def search_notes(word: str) -> list[str]:
    """Find the lines of the notes that hold a word."""
    lines = ((note.name, line) for note in sorted(NOTES.glob("*.txt")) for line in note.read_text().splitlines())
    return [f"{name}: {line}" for name, line in lines if word.casefold() in line.casefold()][:MAX_LINES]


librarian = Agent(
    "librarian",
    "You are a librarian. Search the notes, and quote what you find with the name of its note.",
    description="Looks facts up in the company's notes.",
    tools=[search_notes],
)

app = App(librarian)
