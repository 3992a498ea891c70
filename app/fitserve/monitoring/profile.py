"""The profile is in `store.profile`."""

from fitserve.store.profile import PROFILE, Profile
from fitserve.store.version import read_profile

__all__ = ["PROFILE", "Profile", "read_profile"]
