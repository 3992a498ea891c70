"""What a spreadsheet would run, rather than show, if it met it in a CSV cell."""

import re

FORMULA_SIGNS = "=+-@\t\r＝＋－＠"
FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]\s*\S")
