"""What the participants' page costs in Chromium: its download, its start, and a large Apple export.

python -m benchmarks.page [--megabytes 2000] [--export ZIP]
"""

import argparse
import json
import statistics
import sys
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.exports import write_apple_export
from benchmarks.measuring import measure
from tests.browsers import chromium
from tests.deployment import deployed
from tests.page.studies import link_to, walking
from tests.page.tabs import ChromiumTab
from veilband.page.build import build

_STARTS = 5


def _chromium_processes(kind=""):
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.name() == "chromium" and kind in " ".join(process.cmdline()):
                yield process


def cpu_seconds(task):
    """What a task costs the tab's process, in all its threads, and all of Chromium's processes."""

    def spent():
        return {process.pid: sum(process.cpu_times()[:2]) for process in _chromium_processes()}

    before = spent()
    task()
    each = {pid: seconds - before.get(pid, 0) for pid, seconds in spent().items()}
    return max(each.values()), sum(each.values())


def peak_mb():
    """The most memory that any tab's process has held, as Linux counts it."""
    states = (Path(f"/proc/{each.pid}/status").read_text() for each in _chromium_processes("--type=renderer"))
    return max(int(state.partition("VmHWM:")[2].split()[0]) for state in states) * 1024 / 1e6


def print_sizes(site):
    def size(pattern):
        return sum(path.stat().st_size for path in site.rglob(pattern))

    print(f"first screen: {(size('index.html') + size('page.*s')) / 1e3:.0f} KB, uncompressed")
    print(f"whole page: {size('*.br') / 1e6:.1f} MB with brotli, {size('*.gz') / 1e6:.1f} MB with gzip")


def two_visits(browser, link):
    """The CPU seconds and bytes of a first visit and a second, up to the screen that shows the study."""
    with browser.new_context() as context:
        tab, sizes = ChromiumTab(context), []
        network = context.new_cdp_session(tab.page)
        network.send("Network.enable")
        network.on("Network.loadingFinished", lambda event: sizes.append(event["encodedDataLength"]))
        for _ in range(2):
            sizes.clear()
            yield *cpu_seconds(lambda: tab.open(link)), sum(sizes)


def print_starts(browser, link):
    runs = [list(two_visits(browser, link)) for _ in range(_STARTS)]
    for name, visits in zip(("first", "second"), zip(*runs, strict=True), strict=True):
        in_tab, in_all, size = map(statistics.median, zip(*visits, strict=True))
        print(
            f"{name} visit: {size / 1e3:,.0f} KB, {in_tab:.2f} CPU s in the tab, "
            f"{in_all:.2f} in all of Chromium (medians of {_STARTS})",
            flush=True,
        )


def write_zip(folder, megabytes):
    write_apple_export(xml := folder / "export.xml", megabytes)
    with zipfile.ZipFile(
        path := folder / "export.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
    ) as archive:
        archive.write(xml, "apple_health_export/export.xml")
    xml.unlink()
    return path


def print_export(browser, link, path):
    native = measure("-m", "veilband", "read", path, "--format", "json")
    with browser.new_context() as context:
        tab = ChromiumTab(context)
        tab.open(link)
        for label in (*["Continue"] * 4, "I agree, and join", "Start my report"):
            tab.press(label)
        tab.choose("Use a health file")
        tab.press("Continue")
        _, seconds = cpu_seconds(lambda: tab.pick(path))
        tab.choose("Good")
        tab.press("Continue")
        if f"Your number: {json.loads(native.output)['days'][-1]['steps']}\n" not in tab.text():
            sys.exit("The page read other steps than `veilband read`.")
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        print(
            f"Apple export of {size / 1e6:,.0f} MB, zipped: {seconds:.1f} CPU s in all of Chromium, "
            f"{seconds / native.cpu_seconds:.2f}× `veilband read` ({native.cpu_seconds:.1f} s), "
            f"peak memory of the tab {peak_mb():.0f} MB"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=2000, help="of XML; 0 leaves the export out")
    parser.add_argument("--export", type=Path, help="a zip to read in place of a generated one")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, deployed(Path(scratch), walking()) as services:
        build(site := services.folders["authority"].path / "page")
        print_sizes(site)
        link = link_to(services, "walking")
        with chromium() as browser:
            print_starts(browser, link)
            if options.megabytes:
                print_export(browser, link, options.export or write_zip(Path(scratch), options.megabytes))


if __name__ == "__main__":
    main()
