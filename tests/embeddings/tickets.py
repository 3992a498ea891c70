"""Made-up support tickets, and one new wording for each topic that shares no word with them."""

import random

import pandas as pd

MODEL = "Xenova/all-MiniLM-L6-v2"
WORDINGS = {
    "delivery": ["my parcel is late", "the package never came", "where is the courier"],
    "money": ["you charged me twice", "the invoice is too high", "refund my payment"],
    "login": ["I forgot my password", "cannot sign in", "the account is locked"],
}
REWORDED = {
    "delivery": "shipment delayed",
    "money": "overbilled, want cash back",
    "login": "authentication fails",
}


def tickets(rows=90, seed=0):
    draw = random.Random(seed)
    topics = [[*WORDINGS][row % 3] for row in range(rows)]
    openings = ["Hello,", "Hi there,", "Dear team,", "Good morning,", "Sorry but", "Once again"]
    endings = ["please help", "thanks a lot", "this is urgent", "kind regards", "what now"]
    texts = [" ".join(map(draw.choice, (openings, WORDINGS[each], endings))) for each in topics]
    return pd.DataFrame({"text": texts, "topic": topics})
