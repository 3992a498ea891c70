"""The Python client for a running server. It needs httpx and nothing else."""

from fitserve.client.clients import AsyncClient, Client

__all__ = ["AsyncClient", "Client"]
