"""Tests and notebooks under pytest compile into a cache of their own, unless WORKBOOK_CACHE names one."""

import os
from pathlib import Path

os.environ.setdefault("WORKBOOK_CACHE", str(Path(__file__).with_name(".test_cache")))
