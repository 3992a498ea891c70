"""The words for a missing value. The more else a word could mean, the fewer places take it."""

MISSING_SPELLINGS = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})
"""A missing value in any number, date or boolean. In lower case."""

NO_VALUE = MISSING_SPELLINGS | {
    *("-", "--", "---", "–", "—", ".", "..", "??", "\\n", "<na>", "n.a.", "nat"),
    *("none", "nil", "missing", "unknown"),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
}
"""A missing value among numbers, dates or booleans that held it in training. In lower case."""

NO_CATEGORY = frozenset({"?", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N"})
"""Missing among categories that held it in training. Case counts: NA, Nan and Null are names."""

PRINTED_MISSING = frozenset({"", "None", "nan", "<NA>", "NaT"})
"""What `str` makes of a missing value, as clients do for a format that has no null."""

PANDAS_MISSING = MISSING_SPELLINGS | {"none", "<na>"}
"""What pandas reads as missing, and so what an imported pipeline met as missing. In lower case."""

PANDAS_MISSING_TYPES = ("NAType", "NaTType")
"""The names of the types of `pd.NA` and `pd.NaT`, which tell them without importing pandas."""
