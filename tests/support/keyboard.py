"""Keyboard-only operation of a page, with assertions on the focus."""

from playwright.sync_api import expect

MAX_TAB_PRESSES = 40
HAS_FOCUS_SCRIPT = "element => element.matches(':focus')"
HAS_FOCUS_RING_SCRIPT = """element => {
  const { outlineStyle, outlineWidth } = getComputedStyle(element);
  return outlineStyle !== "none" && parseFloat(outlineWidth) > 0;
}"""
IS_FOCUS_LOST_SCRIPT = (
    "document.activeElement.matches('.jp-LabShell, body:has(.jp-LabShell), :disabled')"
)


class Keyboard:
    """Operates controls with key presses. Only `focus_cell` sets the focus directly.

    Args:
        page: The Playwright page.
    """

    def __init__(self, page):
        self._page = page

    def focus_cell(self, output):
        """Focus a notebook cell, as the arrow keys do in command mode.

        Args:
            output: The locator of an element in the cell.
        """
        output.evaluate("output => output.closest('.jp-Cell').focus()")

    def press_keys(self, *keys):
        """Press keys in order.

        Args:
            *keys: Playwright key names, such as "Shift+Tab".
        """
        for key in keys:
            self._page.keyboard.press(key)

    def focus_control(self, control, backward=False):
        """Press Tab until a control has the focus.

        Args:
            control: The locator of the control.
            backward: Whether to press Shift+Tab instead.

        Raises:
            AssertionError: If the focus was already lost, Tab does not focus the control, or the
                control shows no focus ring.
        """
        expect(control).to_be_enabled()
        assert not self._page.evaluate(IS_FOCUS_LOST_SCRIPT), (
            f"the focus was on the page root or a disabled element before moving to {control}"
        )
        for _ in range(MAX_TAB_PRESSES):
            if control.evaluate(HAS_FOCUS_SCRIPT):
                break
            self.press_keys("Shift+Tab" if backward else "Tab")
        assert control.evaluate(HAS_FOCUS_SCRIPT), (
            f"{control} has no focus after {MAX_TAB_PRESSES} Tab presses (backward={backward})"
        )
        assert control.evaluate(HAS_FOCUS_RING_SCRIPT), f"{control} has no focus ring"

    def operate_control(self, control, *keys, backward=False):
        """Focus a control and press keys.

        Args:
            control: The locator of the control.
            *keys: The keys to press. The default is Enter.
            backward: Whether to focus the control with Shift+Tab.
        """
        self.focus_control(control, backward)
        self.press_keys(*(keys or ["Enter"]))

    def replace_text(self, control, text, backward=False):
        """Focus a text input and replace its content.

        Args:
            control: The locator of the input.
            text: The text to type.
            backward: Whether to focus the input with Shift+Tab.
        """
        self.operate_control(control, "ControlOrMeta+a", backward=backward)
        self._page.keyboard.type(text)

    def select_option(self, dropdown, label, backward=False):
        """Focus a dropdown and select an option with the arrow keys.

        Args:
            dropdown: The locator of the `<select>` element.
            label: The text of the option.
            backward: Whether to focus the dropdown with Shift+Tab.
        """
        self.focus_control(dropdown, backward)
        option_texts = dropdown.locator("option").all_text_contents()
        labels = [" ".join(text.split()) for text in option_texts]
        offset = labels.index(label) - dropdown.evaluate("dropdown => dropdown.selectedIndex")
        arrow_key = "ArrowDown" if offset > 0 else "ArrowUp"
        for _ in range(abs(offset)):
            self.press_keys(arrow_key)
