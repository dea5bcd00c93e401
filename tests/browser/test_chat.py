"""The chat in JupyterLab."""

from playwright.sync_api import expect


def test_chat_after_many_questions_keeps_answer_and_input_in_viewport(cell_runner):
    (chat,) = cell_runner("kit.chat(kit.Host({'c': calculator.server}, approve=lambda call: True))")
    question_input = chat.get_by_label("You", exact=True)
    for operand in range(1, 6):
        question_input.fill(f"Multiply {operand} by 10, then add 1")
        question_input.press("Enter")
        expect(chat.get_by_text(f"The result is {operand}1.")).to_be_in_viewport(ratio=1)
        expect(question_input).to_be_in_viewport(ratio=1)

    chat.get_by_label("Model").select_option("You")
    expect(chat).to_contain_text("Model: You are the model")
    question_input.fill("Hello")
    question_input.press("Enter")
    answer_input = chat.get_by_label("Or answer")
    expect(answer_input).to_be_in_viewport()
    answer_input.fill("Good morning")
    answer_input.press("Enter")
    expect(chat.get_by_text("Answer: Good morning")).to_be_in_viewport(ratio=1)


ELICITATION_CELL = """
from typing import Annotated
from mcp.server import MCPServer
from mcp.server.mcpserver import Elicit, Resolve
from pydantic import BaseModel

class Order(BaseModel):
    paper: str

def request_order():
    return Elicit("Which paper?", Order)

printer = MCPServer("printer")

@printer.tool()
def print_poster(order: Annotated[Order, Resolve(request_order)]) -> str:
    return f"Printed on {order.paper} paper."

printer_host = kit.Host({"printer": printer}, approve=lambda call: True, use_elicitation=True)
printer_host.ask("call print_poster {}")
"""


def test_ask_with_input_request_shows_form_and_continues(cell_runner):
    (panel,) = cell_runner(ELICITATION_CELL)
    expect(panel).to_contain_text("The server printer asks: Which paper?")
    panel.get_by_label("paper").fill("glossy")
    panel.get_by_role("button", name="Accept").click()
    expect(panel).to_contain_text("Printed on glossy paper.")
