import json
import shutil
from pathlib import Path

from tests.patterns.scripts import serve, tasks
from tests.support.provider import calls

EXAMPLES = Path(__file__).parents[2] / "examples"


def role(request):
    return request["messages"][0]["content"].split()[3].strip(".,")


async def test_the_research_team_looks_facts_up_and_refines_its_report(system, tmp_path):
    def script(request):
        last = request["messages"][-1]
        text = last["content"]
        match role(request):
            case "librarian":
                return text if last["role"] == "tool" else calls(("search_notes", {"word": "kettles"}))
            case "analyst":
                return "The boxes did it." if "thinner boxes" in text else "I cannot tell."
            case "writer":
                return "Thinner boxes (warehouse.txt)." if "Name the note." in text else "Thinner boxes."
            case "editor":
                return json.dumps({"rating": "GOOD" if ".txt)" in text else "FAIR", "feedback": "Name the note."})
        if "The planning is over" in text:
            return "The boxes did it." if "The boxes did it." in text else "Nothing was found."
        waiting = [(name, "Find out.") for name in ("librarian", "analyst") if f'agent="{name}"' not in text]
        return json.dumps(tasks(*waiting[:1]))

    shutil.copytree(EXAMPLES / "research", tmp_path, dirs_exist_ok=True)
    await serve(system, tmp_path, script)
    run = await system.client.run("research", "Why did returns rise?")
    assert (run.error, run.output) == (None, "Thinner boxes (warehouse.txt).")
    first_draft = next(each for each in system.provider.requests if role(each) == "writer")
    assert "The boxes did it." in first_draft["messages"][-1]["content"]


async def test_the_triage_desk_refunds_once_approved_and_hands_a_conversation_on(system, tmp_path):
    def script(request):
        last = request["messages"][-1]
        match role(request):
            case "sorter":
                return json.dumps({"topic": "billing", "is_urgent": True, "request": last["content"]})
            case "cashier":
                return last["content"] if last["role"] == "tool" else calls(("refund", {"order": "A17", "amount": 25}))
            case "receptionist":
                return calls(("transfer_to_technician", {}))
        return "Plug it in."

    shutil.copytree(EXAMPLES / "triage", tmp_path, dirs_exist_ok=True)
    await serve(system, tmp_path, script)
    [item] = (await system.client.run("triage", "Charged twice.", thread="t")).waiting
    run = await system.client.answer("t", item.id, approve=True, wait=None)
    assert run.output.startswith("Refunded 25.00 for order A17")
    assert run.statuses == {"sorter": "done", "billing": "done", "technician": "skipped", "page": "done"}
    run = await system.client.run("desk", "It will not boil.")
    assert (run.output, run.answered_by) == ("Plug it in.", "technician")
