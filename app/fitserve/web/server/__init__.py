"""`fitserve serve`: the app on uvicorn. Only this package touches uvicorn's insides.

`connection` extends its HTTP protocol. With `--no-fast-path` it is not loaded.
"""
