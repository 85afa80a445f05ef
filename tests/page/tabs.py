"""One way to use the page as a participant does, in Chromium and in WebKit."""

import time

from tests.browsers import PATIENCE

_SETTLED = (
    "return Boolean(document.querySelector('#working.idle') && "
    "document.querySelector('form:not([data-old])'))"
)
_LEAVE = "document.querySelector('form').dataset.old = ''"
_CLEAR = "return new Promise((done) => (indexedDB.deleteDatabase('veilband').onsuccess = () => done()))"


class Tab:
    """Each step waits for the screen that follows, and gives its title."""

    def open(self, url):
        self.go("about:blank")
        self.go(url)
        return self.settled()

    def reload(self):
        return self.after(self.refresh)

    def press(self, label):
        self.start_press(label)
        return self.settled()

    def start_press(self, label):
        self.script(_LEAVE)
        self.click(f'//button[.="{label}"]')

    def pick(self, path):
        return self.after(lambda: self.upload("//input[@type='file']", path))

    def choose(self, label):
        self.click(f'//label[.//b[.="{label}"]]')

    def fill(self, label, text):
        self.type(f'//input[@id=//label[starts-with(., "{label}")]/@for]', text)

    def text(self):
        return self.script("return document.querySelector('main').innerText")

    def clear_storage(self):
        self.script(_CLEAR)

    def after(self, act):
        self.script(_LEAVE)
        act()
        return self.settled()

    def settled(self):
        self.wait_until(lambda: self.script(_SETTLED))
        return self.script("return document.querySelector('h1').textContent")

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, self.text()
            time.sleep(0.1)


class ChromiumTab(Tab):
    def __init__(self, context):
        self.page = context.new_page()
        self.page.set_default_timeout(PATIENCE * 1000)
        self.go, self.refresh = self.page.goto, self.page.reload
        self.click, self.type, self.upload = self.page.click, self.page.fill, self.page.set_input_files

    def script(self, body):
        return self.page.evaluate(f"() => {{ {body} }}")

    def another(self):
        return ChromiumTab(self.page.context)


class WebKitTab(Tab):
    def __init__(self, driver):
        self._driver, self._window = driver, driver.current_window_handle

    @property
    def driver(self):
        if self._driver.current_window_handle != self._window:
            self._driver.switch_to.window(self._window)
        return self._driver

    def go(self, url):
        self.driver.get(url)

    def refresh(self):
        self.driver.refresh()

    def click(self, xpath):
        self.driver.find_element("xpath", xpath).click()

    def type(self, xpath, text):
        (field := self.driver.find_element("xpath", xpath)).clear()
        field.send_keys(text)

    def upload(self, xpath, path):
        self.driver.find_element("xpath", xpath).send_keys(str(path))

    def script(self, body):
        return self.driver.execute_script(body)

    def another(self):
        self._driver.switch_to.new_window("window")
        return WebKitTab(self._driver)
