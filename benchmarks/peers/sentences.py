"""Times sentence-transformers for `benchmarks/texts.py`, in an environment of its own.

It reads texts, and whether each goes alone, from a line of JSON. It answers with the seconds
and the vectors.
"""

import json
import sys
import time

from sentence_transformers import SentenceTransformer

model = SentenceTransformer(sys.argv[1], device="cpu")
for line in sys.stdin:
    texts, alone = json.loads(line)
    start = time.perf_counter()
    vectors = [model.encode(text) for text in texts] if alone else model.encode(texts)
    seconds = time.perf_counter() - start
    print(json.dumps([seconds, [vector.tolist() for vector in vectors]]), flush=True)
