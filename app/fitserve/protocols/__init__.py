"""Codecs: each protocol's messages to a `Request`, and a `Prediction` to its answer.

They know no transport, and never call the service.
"""
