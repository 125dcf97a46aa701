import pytest

from threadline.errors import SetupError
from threadline_tools import skills
from threadline_tools.skills import skill_tools

REFUNDS = (
    "---\nname: refunds\ndescription: Refund an order, même en français.\nlicense: MIT\n---\nAsk why.\n\n---\nPay.\n"
)


def write(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return file


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path / "skills/refunds/SKILL.md", REFUNDS).parent


async def test_a_model_sees_descriptions_and_loads_a_body_and_a_file_on_demand(folder, tmp_path, offer, owner):
    write(folder / "notes/rates.txt", "10%\r\n".encode("utf-16"))
    write(tmp_path / "skills/more/greet/skill.md", "---\ndescription: >\n  Say\n  hello.\n---\nWave.")
    await offer(*skill_tools(["skills", folder], tmp_path).values())

    load, read = (await owner.list()).tools
    assert load.description.endswith(":\n- greet: Say hello.\n- refunds: Refund an order, même en français.")
    assert load.idempotent and read.idempotent
    body = await owner.call("load_skill", {"name": "refunds"})
    assert body.text == "Ask why.\n\n---\nPay.\n\nFiles for read_skill_file:\n- notes/rates.txt"
    assert (await owner.call("read_skill_file", {"name": "refunds", "path": "notes\\rates.txt"})).text == "10%\n"
    assert "Did you mean 'refunds'?" in (await owner.call("load_skill", {"name": "refund"})).message


def test_nothing_outside_the_folder_is_read_or_listed(folder, tmp_path):
    outside = write(tmp_path / "skills/refunds-private/note.txt", "private")
    write(folder / ".env", "private")
    (folder / "link.txt").symlink_to(outside)
    (folder / "linked").symlink_to(outside.parent)
    (folder / "loop").symlink_to("loop")
    tools = skill_tools(["skills"], tmp_path)

    assert tools["load_skill"]("refunds").endswith("Pay.")
    paths = ["../refunds-private/note.txt", str(outside), "link.txt", "linked/note.txt", ".env", "loop", "", "a\0"]
    for path in [*paths, str(folder / "SKILL.md"), "x" * 5000]:
        with pytest.raises(LookupError, match="refunds has no file"):
            tools["read_skill_file"]("refunds", path)


def test_a_folder_may_be_a_link_but_its_skill_file_may_not_lead_out(folder, tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/refunds").symlink_to(folder)
    assert skill_tools(["shared"], tmp_path)["read_skill_file"]("refunds", "SKILL.md") == REFUNDS
    (tmp_path / "shared/SKILL.md").symlink_to(folder / "SKILL.md")
    with pytest.raises(SetupError, match="within the skill's folder"):
        skill_tools(["shared"], tmp_path)


def test_files_and_their_list_are_bounded_and_must_be_text(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(skills, "MAX_FILES_LISTED", 1)
    write(folder / "big.txt", "x" * (skills.MAX_FILE_BYTES + 1))
    write(folder / "logo.png", b"\x89PNG\0")
    tools = skill_tools(["skills"], tmp_path)
    assert tools["load_skill"]("refunds").endswith("- big.txt\n- and more")
    for path, reason in ("big.txt", "is over the limit"), ("logo.png", "cannot be read as"):
        with pytest.raises(ValueError, match=f"^{path} {reason}"):
            tools["read_skill_file"]("refunds", path)


@pytest.mark.parametrize(
    "saved", [REFUNDS.encode("utf-8-sig"), REFUNDS.replace("\n", "\r\n").encode("utf-16"), f"\n{REFUNDS}".encode()]
)
def test_a_skill_loads_however_it_was_saved(folder, saved):
    clean = skills.discover([folder])
    write(folder / "SKILL.md", saved)
    assert skills.discover([folder]) == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# Refunds", "line 1: A skill begins with"),
        ("---\nname: a\ndescription: b\n", "line 1: A skill begins with"),
        ("---\nname: a\n---\n", "line 1: The skill has no description"),
        ("\n---\nname: a\ndescription: Use when: asked\n---\n", "line 4: There is a ':'"),
        ("---\nname: [a]\ndescription: b\n---\n", "line 2: name must be text"),
        (f"---\nname: a\ndescription: {'b' * 1025}\n---\n", "line 3: description is over the limit"),
    ],
)
def test_a_bad_skill_is_named_with_its_line(folder, tmp_path, text, message):
    file = write(folder / "SKILL.md", text)
    with pytest.raises(SetupError) as raised:
        skill_tools(["skills"], tmp_path)
    assert str(raised.value).startswith(f"{file}, {message}")


def test_a_missing_or_empty_folder_and_a_repeated_name_are_mistakes(folder, tmp_path):
    write(tmp_path / "skills/twin/SKILL.md", REFUNDS)
    (tmp_path / "empty").mkdir()
    for name, message in ("skils", "no such folder"), ("empty", "no skill here"), ("skills", "also named 'refunds'"):
        with pytest.raises(SetupError, match=message):
            skill_tools([name], tmp_path)
