"""Loaded models, the live set of them, and the one service through which all callers predict."""
