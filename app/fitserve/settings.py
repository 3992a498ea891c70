"""The server's settings, and the order in which their sources count.

A flag beats a `FITSERVE_*` variable, which beats a platform's own variable, which beats the
image's default.
"""

import os
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from fitserve.errors import UsageError
from fitserve.platforms import MAX_BODY, platform_defaults
from fitserve.schema.validator import MAX_TEXT

CommaSeparated = Annotated[tuple[str, ...], NoDecode]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FITSERVE_", frozen=True, allow_inf_nan=False)

    models: str = "models"
    examples: bool = False
    default_model: str | None = None
    trust_pickles: bool = False
    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8000, ge=0, le=65535)
    metrics_port: int | None = Field(None, ge=1, le=65535)
    grpc_port: int | None = Field(None, ge=1, le=65535)
    workers: PositiveInt | Literal["auto"] = 1
    api_keys: CommaSeparated = Field((), repr=False)
    cors_origins: CommaSeparated = ()
    max_body: PositiveInt = MAX_BODY
    max_answer: PositiveInt = 32 * 1024 * 1024
    max_rows: PositiveInt = 50_000
    max_text: PositiveInt = MAX_TEXT
    max_queue: PositiveInt = 16
    upload_timeout: PositiveFloat = 30
    keep_alive: PositiveInt = 620
    drain_delay: int = Field(0, ge=0)
    fast_path: bool = True
    record: str | None = Field(None, min_length=1, repr=False)
    record_days: PositiveFloat = 90
    record_buffer: PositiveInt = 64 * 1024 * 1024
    drift_window: PositiveFloat = 24
    log_format: Literal["text", "json"] = "text"
    access_log: bool = False

    @field_validator("api_keys", "cors_origins", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        # An unset variable in a template must not open a server that was meant to have keys.
        if not (parts := [part.strip() for part in value.split(",") if part.strip()]):
            raise ValueError("it is set but empty: fill it in, or unset it")
        return parts


def read_settings(**given: Any) -> Settings:
    """The settings, from those given (None is not given) and the environment."""
    given = {name: value for name, value in given.items() if value is not None}
    if "models" in given:
        given["models"] = os.fspath(given["models"])
        given.setdefault("examples", False)
    try:
        chosen = Settings(**given)
        named = chosen.model_fields_set | ({"models"} if chosen.examples else set())
        given |= platform_defaults(os.environ, skip=named)
        return Settings(**given)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        cause = first["msg"].removeprefix("Value error, ")
        if str(first["input"]).startswith("tcp://"):
            cause = "a Kubernetes Service has set it. Give the pod 'enableServiceLinks: false'"
        place = f"--{name.replace('_', '-')} (FITSERVE_{name.upper()})"
        raise UsageError(f"The setting {place} is not valid: {cause}.") from None
