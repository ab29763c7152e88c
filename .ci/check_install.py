"""Use an installed linsep as a stranger would, outside the checkout and without PyTorch."""

import re
import subprocess
import sys
import urllib.request
from pathlib import Path

LINSEP = Path(sys.executable).with_name("linsep")

subprocess.run([LINSEP, "demo", "--out", "demo.linsep"], check=True)
subprocess.run([LINSEP, "report", "demo.linsep", "--out", "demo.html"], check=True)
assert all(part in Path("demo.html").read_text("utf-8") for part in ("Best layer", "drawMap", ".chart"))

Path("features.parquet").write_bytes(b"PAR1")
refused = subprocess.run([LINSEP, "measure", "features.parquet"], capture_output=True, text=True)
assert refused.returncode and "pip install" in refused.stderr and "Traceback" not in refused.stderr, refused.stderr

command = [LINSEP, "lab", "--port", "0", "--no-browser"]
with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as lab:
    try:
        address = re.search(r"http://127\.0\.0\.1:\d+", lab.stdout.readline()).group()
        page = urllib.request.urlopen(address).read().decode()
        for asset in re.findall(r'(?:src|href)="/?(static/[^"]+)"', page):
            assert urllib.request.urlopen(f"{address}/{asset}").read()
        assert "static/" in page
    finally:
        lab.terminate()
print("the installed wheel runs the demo, a report and the lab")
