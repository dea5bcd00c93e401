"""Control of JupyterLab through Selenium, for tests that run in both Chromium and Firefox.

Playwright cannot control Firefox ESR: it sends a WebDriver BiDi command that ESR 153 lacks.
"""

import contextlib
import os
import socket

from selenium import webdriver
from selenium.common.exceptions import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.support.jupyterlab import (
    CHROMIUM_OFFLINE_FLAGS,
    IS_KERNEL_IDLE_EXPRESSION,
    NOTEBOOK_MODEL_EXPRESSION,
    find_chromium,
    find_executable,
)
from tests.support.system import require_dependency

TIMEOUT_SECONDS = 60
POLL_INTERVAL_SECONDS = 0.1
FIREFOX_OFFLINE_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,  # Disables DNS over HTTPS.
    "network.proxy.type": 1,  # Selects the SOCKS proxy for every address except loopback.
    "network.proxy.socks": "127.0.0.1",
    "network.proxy.socks5_remote_dns": True,
    "network.proxy.allow_bypass": False,
    "network.proxy.failover_direct": False,
}
CELL_EXPRESSION = """jupyterapp.shell.currentWidget.content.widgets.find(
  cell => cell.model.type == "code" && cell.model.sharedModel.source.includes(arguments[0]))"""


@contextlib.contextmanager
def launch_webdriver(browser_name):
    """Run a headless browser that connects only to loopback, for the duration of a `with` block.

    Args:
        browser_name: "chromium" or "firefox".

    Yields:
        The Selenium driver.
    """
    start_browser = {"chromium": _start_chromium, "firefox": _start_firefox}[browser_name]
    with socket.socket() as proxy_socket:
        # The proxy's port is bound but not listening, so it refuses every connection.
        proxy_socket.bind(("127.0.0.1", 0))
        with start_browser(proxy_socket.getsockname()[1]) as driver:
            driver.set_window_size(1024, 1000)
            driver.set_script_timeout(TIMEOUT_SECONDS)
            yield driver


def _start_chromium(proxy_port):
    options = webdriver.ChromeOptions()
    options.binary_location = require_dependency(find_chromium(), "no Chromium", "browser")
    flags = ["--headless", "--no-sandbox", "--disable-dev-shm-usage", *CHROMIUM_OFFLINE_FLAGS]
    for flag in [*flags, f"--proxy-server=127.0.0.1:{proxy_port}"]:
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(_find_driver("chromedriver")))


def _start_firefox(proxy_port):
    options = webdriver.FirefoxOptions()
    firefox_path = find_executable(os.environ.get("FIREFOX", ""), "firefox-esr", "firefox")
    options.binary_location = require_dependency(firefox_path, "no Firefox", "browser")
    options.add_argument("--headless")
    options.preferences.update(FIREFOX_OFFLINE_PREFERENCES)
    options.set_preference("network.proxy.socks_port", proxy_port)
    return webdriver.Firefox(options, webdriver.FirefoxService(_find_driver("geckodriver")))


def _find_driver(name):
    # Without an explicit path, Selenium would download a driver.
    return require_dependency(find_executable(name), f"no {name} on the PATH", "browser")


class WebDriverLab:
    """A browser window that displays JupyterLab, and receives real clicks and key presses.

    Args:
        driver: The driver from `launch_webdriver`.
        address: The origin and token from `run_jupyterlab`.

    Attributes:
        driver: The Selenium driver.
    """

    def __init__(self, driver, address):
        self.driver = driver
        self._origin, self._token = address

    def open_notebook(self, file_name):
        """Open a notebook, and wait for its kernel.

        Args:
            file_name: The name of a file in the workspace's `notebooks` directory.
        """
        self.driver.get(f"{self._origin}/lab/tree/notebooks/{file_name}?token={self._token}&reset")
        is_ready = f"{IS_KERNEL_IDLE_EXPRESSION} && !document.querySelector('#jupyterlab-splash')"
        self._wait_until(lambda: self.evaluate_script(is_ready), "the kernel is not idle")
        self.evaluate_script("jupyterapp.shell.collapseLeft()")

    def evaluate_script(self, expression, *arguments):
        """Evaluate JavaScript, and wait for the result if it is a promise.

        Args:
            expression: The expression.
            *arguments: The elements of its `arguments` array.

        Returns:
            The value of `expression`.
        """
        return self.driver.execute_script(f"return {expression}", *arguments)

    def find_cell(self, marker):
        """Find a code cell.

        Args:
            marker: A substring of the cell's source.

        Returns:
            The element of the first code cell that contains `marker`.
        """
        return self.evaluate_script(f"{CELL_EXPRESSION}.node", marker)

    def type_replacement(self, marker, old_text, new_text):
        """Select text in a cell's editor, and replace it with key presses.

        Args:
            marker: A substring of the cell's source.
            old_text: The text whose first occurrence is selected.
            new_text: The text to type.
        """
        self._focus_editor(marker)
        script = """(editor => {
          const offset = editor.model.sharedModel.source.indexOf(arguments[1]);
          editor.setSelection({
            start: editor.getPositionAt(offset),
            end: editor.getPositionAt(offset + arguments[1].length),
          });
        })"""
        self.evaluate_script(f"{script}({CELL_EXPRESSION}.editor)", marker, old_text)
        ActionChains(self.driver).send_keys(new_text.replace("\n", Keys.ENTER)).perform()

    def run_cell(self, marker):
        """Run a cell with Shift+Enter, and wait for it to finish.

        Args:
            marker: A substring of the cell's source.

        Returns:
            The element of the cell's output.
        """
        count_expression = f"{CELL_EXPRESSION}.model.executionCount"
        self.evaluate_script(f"{count_expression} = null", marker)
        self._focus_editor(marker)
        actions = ActionChains(self.driver)
        actions.key_down(Keys.SHIFT).send_keys(Keys.ENTER).key_up(Keys.SHIFT).perform()
        self._wait_until(
            lambda: self.evaluate_script(count_expression, marker),
            f"the cell with {marker!r} has not finished",
        )
        return self.find_element(self.find_cell(marker), ".jp-Cell-outputArea")

    def find_element(self, container, selector, text=""):
        """Wait until an element exists, is enabled and contains a text.

        Args:
            container: An element, a shadow root or the driver.
            selector: A CSS selector.
            text: A substring of the element's rendered text.

        Returns:
            The first such element in `container`.
        """

        def find_match():
            for element in container.find_elements(By.CSS_SELECTOR, selector):
                if text in element.get_property("innerText") and element.is_enabled():
                    return element
            return None

        return self._wait_until(find_match, f"no {selector!r} element contains {text!r}")

    def click_element(self, container, selector, text=""):
        """Scroll to an element, and click it.

        Args:
            container: An element, a shadow root or the driver.
            selector: A CSS selector.
            text: A substring of the element's rendered text.
        """
        element = self.find_element(container, selector, text)
        self.evaluate_script("arguments[0].scrollIntoView({block: 'center'})", element)
        element.click()

    @contextlib.contextmanager
    def enter_app_page(self, output):
        """Direct commands to an MCP App's page, for the duration of a `with` block.

        Args:
            output: The cell output that displays the App.

        Yields:
            The driver, as the container of the page's elements.
        """
        self.driver.switch_to.frame(self.find_element(output, "iframe"))
        self.driver.switch_to.frame(self.find_element(self.driver, "iframe"))
        yield self.driver
        self.driver.switch_to.default_content()

    def append_cell(self, source):
        """Add a code cell at the end of the notebook.

        Args:
            source: The cell's source.
        """
        cell = {"cell_type": "code", "source": source, "metadata": {"trusted": True}}
        self.evaluate_script(f"void {NOTEBOOK_MODEL_EXPRESSION}.addCell(arguments[0])", cell)

    def _focus_editor(self, marker):
        cell = self.find_cell(marker)
        self.evaluate_script("arguments[0].scrollIntoView()", cell)
        self.click_element(cell, ".cm-line")

    def _wait_until(self, predicate, failure_message):
        ignored_errors = (NoSuchElementException, StaleElementReferenceException)
        wait = WebDriverWait(self.driver, TIMEOUT_SECONDS, POLL_INTERVAL_SECONDS, ignored_errors)
        return wait.until(lambda driver: predicate(), failure_message)
