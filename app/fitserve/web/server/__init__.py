"""`fitserve serve`: the app on uvicorn. Only this package touches uvicorn's insides.

`connection` and `shortcut` extend its HTTP protocol. With `--no-fast-path` neither is loaded.
"""
