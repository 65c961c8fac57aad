"""Settings, from `DATADOWNLOAD_*` variables, files named like them and one TOML file.

Durations are in seconds.
"""

import codecs
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    AnyUrl,
    BaseModel,
    ConfigDict,
    Field,
    HttpUrl,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    SecretStr,
    UrlConstraints,
    ValidationError,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    NestedSecretsSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

ServiceName = Literal["account", "document", "file_request", "geo", "package", "task", "telemetry"]

MINUTE, HOUR, DAY = 60, 3600, 86_400

LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "[::1]")
_VIRTUAL_HOSTS = (".amazonaws.com", ".amazonaws.com.cn", ".aliyuncs.com", ".myqcloud.com")

M = TypeVar("M", bound=BaseModel)

# Where relative paths start, while settings are being read.
_config_folder = ContextVar("config_folder", default=Path())


class StartupError(Exception):
    """Stops the start. Its message is one line that says what to fix."""


def bad_setting(key: str, problem: str) -> StartupError:
    return StartupError(f"bad setting {key}: {problem}")


def _known_encoding(name: str) -> str:
    try:
        # Unlike a lookup, this refuses codecs such as base64.
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is not a text encoding; try utf-8, gbk or cp1252") from None
    return codecs.lookup(name).name


def host_and_port(address: str) -> str:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise ValueError("write the address as HOST:PORT")
    return address


def _one_character(text: str) -> str:
    if len(text) != 1 or text in '"\r\n':
        raise ValueError('must be one character, such as ";" or "\\t"')
    return text


def _beside_config(path: Path) -> Path:
    return _config_folder.get() / path.expanduser()


Encoding = Annotated[str, AfterValidator(_known_encoding)]
BrokerUrl = Annotated[AnyUrl, UrlConstraints(allowed_schemes=["mqtt", "mqtts"], host_required=True)]
LocalPath = Annotated[Path, AfterValidator(_beside_config)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class S3Address(Section):
    region: Annotated[str, Field(pattern=r"^[\w.-]+$")] = "us-east-1"
    # Whether the bucket is named in the host or in the path. If unset, as the provider prefers.
    addressing: Literal["virtual-host", "path"] | None = None

    def is_virtual(self, url: HttpUrl, bucket: str) -> bool:
        if self.addressing:
            return self.addressing == "virtual-host"
        # No wildcard certificate covers a name with a dot.
        return "." not in bucket and str(url.host).endswith(_VIRTUAL_HOSTS)

    def origin(self, url: HttpUrl, bucket: str) -> str:
        """As a browser spells it, since the host is signed."""
        host = f"s3.{self.region}.amazonaws.com" if url.host == "s3.amazonaws.com" else url.host
        port = "" if (url.scheme, url.port) in (("http", 80), ("https", 443)) else f":{url.port}"
        return f"{url.scheme}://{f'{bucket}.' * self.is_virtual(url, bucket)}{host}{port}"


class S3Settings(S3Address):
    url: HttpUrl
    # With "role", AWS's own ways are tried: a web identity, a container's role, the machine's.
    credentials: Literal["keys", "role"] = "keys"
    access_key: str | None = None
    secret_key: SecretStr | None = None
    session_token: SecretStr | None = None
    bucket: Annotated[str, Field(pattern=r"^[\w.-]+$")] = "datadownload"
    # Where browsers reach the store, for presigned links, if not at `url`.
    public_url: HttpUrl | None = None
    # An object has at most 10,000 parts, and an upload holds about three in memory.
    part_size_mib: Annotated[int, Field(ge=5, le=1024)] = 8

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        keys = (self.access_key, self.secret_key)
        if any((*keys, self.session_token)) if self.credentials == "role" else not all(keys):
            raise ValueError('give either access_key and secret_key, or credentials = "role"')
        return self


class TlsSettings(Section):
    cert_file: LocalPath | None = None
    key_file: LocalPath | None = None
    # Trusted in servers, and with `mutual` in clients. Otherwise gRPC's own roots are.
    ca_file: LocalPath | None = None
    mutual: bool = False

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("cert_file and key_file go together")
        if self.mutual and not (self.ca_file and self.cert_file):
            raise ValueError("mutual needs ca_file, cert_file and key_file")
        return self


class GrpcSettings(Section):
    listen: str = "127.0.0.1:50051"
    # A gRPC target for each service. One that is not named is expected at `listen`.
    targets: dict[ServiceName, str] = {}
    tls: TlsSettings | None = None
    # What the services' certificates must name, if not the host of each target.
    server_name: str | None = None
    # Callers look a name up again only when a connection ends, so this is how they find replicas.
    max_connection_age: PositiveFloat | None = None

    def target(self, service: ServiceName) -> str:
        return self.targets.get(service, self.listen)


class GatewaySettings(Section):
    listen: str = "127.0.0.1:8080"
    # Also forward gRPC from this address, so that separate services share one.
    grpc_listen: str | None = None
    # For that address, if it is to differ from `grpc.tls`.
    grpc_tls: TlsSettings | None = None
    # Where presigned links point, for a gateway that is not given the `s3` settings.
    download_origin: HttpUrl | None = None


class CsvSettings(Section):
    # Without it, the one of comma, semicolon and tab under which the header has the columns.
    separator: Annotated[str, AfterValidator(_one_character)] | None = None
    encoding: Encoding = "utf-8"


class SiteFileSettings(CsvSettings):
    file: LocalPath


class ColumnDeclaration(Section):
    type: Literal["text", "number", "integer", "boolean", "time"]
    unit: Annotated[str, Field(max_length=30)] = ""
    description: Annotated[str, Field(max_length=500)] = ""
    measure: Literal["level", "amount", "counter"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _spelled_out(cls, value: object) -> object:
        return {"type": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _fitting(self) -> Self:
        if (self.unit or self.measure) and self.type not in ("number", "integer"):
            raise ValueError("only a number or an integer has a unit or a measure")
        if not self.unit.isprintable():
            raise ValueError("the unit holds a control character")
        return self


class Declaration(Section):
    """What a kind that is not built in holds."""

    description: str = ""
    storage: Literal["rows", "file", "files"] = "rows"
    columns: dict[str, ColumnDeclaration] = {}
    # It is a time series: evenly spaced rows, each at an instant of its own.
    samples: bool = False
    sub_type_name: str = ""
    sub_types: tuple[str, ...] = ()


class KindSettings(Declaration):
    source: str | None = None
    freeze_after_days: Annotated[int, Field(ge=2, le=3650)] = 2
    # When a day that is empty or has doubts may freeze.
    settle_after_days: Annotated[int, Field(ge=0, le=3650)] = 30
    min_coverage: Annotated[float, Field(ge=0, le=1)] = 0.9
    # Between the rows of a time series. If unset, each day's own median.
    interval: Annotated[float, Field(ge=0.001, le=DAY)] | None = None
    restricted: bool = False


class WorkSettings(Section):
    # Of claims on work and of all leases. A dead worker's work resumes after this long.
    lease_ttl: PositiveFloat = MINUTE
    sweep_interval: PositiveFloat = 1
    # Between the last reader leaving an object and its deletion.
    delete_grace: PositiveFloat = 10
    # How long running work may go on after SIGTERM before it is handed back.
    drain_timeout: PositiveFloat = 10


class TaskSettings(Section):
    max_unfinished_per_user: PositiveInt = 64
    # Items that wait to be fetched. Planning pauses there.
    max_planned_per_user: PositiveInt = 100_000
    plans_per_worker: PositiveInt = 4
    fetches_per_worker: PositiveInt = 128
    max_attempts: PositiveInt = 4
    # Doubles with each attempt.
    retry_delay: PositiveFloat = 1
    site_cache_ttl: PositiveFloat = 5 * MINUTE
    dry_run_sites: PositiveInt = 200


class ScheduleSettings(Section):
    max_per_user: PositiveInt = 100


def _webhook_host(text: str) -> str:
    found = re.fullmatch(r"(?:[a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::([1-9][0-9]{0,4}))?", text.lower())
    if not found or int(found[1] or 0) > 65535:
        raise ValueError("write HOST or HOST:PORT in ASCII, with no scheme, path or star")
    return found[0]


class WebhookSettings(Section):
    # The only ones that webhooks go to. Without a port, it is 80 for http and 443 for https.
    hosts: tuple[Annotated[str, AfterValidator(_webhook_host)], ...] = ()
    max_per_user: PositiveInt = 20
    # Of one attempt. A test's must end within its call's deadline.
    timeout: Annotated[float, Field(gt=0, le=20)] = 15
    # Each later wait is four times as long, up to 12 hours.
    retry_delay: PositiveFloat = 5


class DocumentSettings(Section):
    # How long a day that has yet to settle is reused. It doubles while nothing changes.
    recheck_after: Annotated[float, Field(ge=0, allow_inf_nan=False)] = DAY
    artifact_ttl: PositiveFloat = 3 * DAY
    # For the times in the update workbook.
    update_log_zone: ZoneInfo = ZoneInfo("UTC")
    archive_name_encoding: Encoding = "utf-8"
    archive_max_members: PositiveInt = 100_000
    archive_max_bytes: PositiveInt = 8 * 1024**3
    # A call has a minute in all.
    query_timeout: Annotated[float, Field(gt=0, le=55)] = 45


class PackageSettings(Section):
    jobs_per_worker: PositiveInt = 2
    file_ttl: PositiveFloat = 7 * DAY
    # From expiry until the record goes.
    record_ttl: PositiveFloat = 30 * DAY
    presigned_links: bool = False
    max_unfinished_per_user: PositiveInt = 16
    max_waiting: PositiveInt = 256
    # After a passing fault. The second and third retries each wait four times as long.
    retry_delay: PositiveFloat = 5


class SqlModuleSettings(Section):
    url: SecretStr
    query: str
    # A column that is unique and never null.
    key: str
    title: str = ""
    filters: dict[str, Literal["text", "integer", "number", "boolean", "date", "time"]] = {}
    admin_only: bool = True


class ExportSettings(Section):
    max_rows: PositiveInt = 200_000
    file_ttl: PositiveFloat = 7 * DAY
    batch_timeout: PositiveFloat = MINUTE
    modules: dict[str, SqlModuleSettings] = {}


class GeoSettings(Section):
    # Of the geodatabases. Without it there are no extracts.
    folder: LocalPath | None = None
    # Where ogr2ogr and ogrinfo are, if not on the PATH.
    gdal_dir: LocalPath | None = None
    clip_timeout: PositiveFloat = HOUR
    # In each worker.
    jobs_per_queue: PositiveInt = 2


def _device_filter(text: str) -> str:
    levels = text.removesuffix("/#").split("/")
    if levels.count("+") != 1 or text.count("+") != 1 or "#" in "".join(levels) or text[0] == "$":
        raise ValueError("write a topic filter with one + for the device, such as terminal/+/raw")
    return text


class MqttSettings(Section):
    # Without it there is no telemetry.
    url: BrokerUrl | None = None
    username: str | None = None
    password: SecretStr | None = None
    # For mqtts. The system's authorities are trusted if it names none.
    tls: TlsSettings = TlsSettings()
    topic: Annotated[str, AfterValidator(_device_filter)] = "terminal/+/raw"
    client_id: Annotated[str, Field(min_length=1)] = "datadownload-ingestor"
    simulated: bool = False

    @model_validator(mode="after")
    def _address_alone(self) -> Self:
        if self.url and (self.url.username or self.url.password or (self.url.path or "/") != "/"):
            raise ValueError("url takes only a host and a port; see username and password")
        return self


class TelemetrySettings(Section):
    archive_dir: LocalPath | None = None
    archive_after_days: PositiveInt = 90
    # In UTC.
    archive_hour: Annotated[int, Field(ge=0, le=23)] = 3
    event_retention_days: PositiveInt = 365
    max_parse_attempts: PositiveInt = 5
    # Doubles with each attempt.
    parse_retry_delay: PositiveFloat = 5
    max_download_bytes: PositiveInt = 16 * 1024**3


class AccountSettings(Section):
    sign_in_ttl: PositiveFloat = 12 * HOUR
    link_ttl: PositiveFloat = 10 * MINUTE
    passwords: bool = True


def _guarded_url(text: str) -> str:
    url = HttpUrl(text)
    if url.scheme != "https" and url.host not in LOOPBACK_HOSTS:
        raise ValueError("must be https://, unless it is on this machine")
    if url.query or url.fragment or url.username:
        raise ValueError("takes only a host and a path")
    return text


class OidcRule(Section):
    claim: str = "groups"
    # What the claim must be, or hold if it is a list.
    value: str
    admin: bool = False
    sites: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _gives_something(self) -> Self:
        if self.admin == bool(self.sites):
            raise ValueError(
                'give either admin = true, or sites, such as ["group:north"] or ["all"]'
            )
        return self


class OidcSettings(Section):
    # Text, since it is compared letter for letter.
    issuer: Annotated[str, AfterValidator(_guarded_url)]
    client_id: str
    client_secret: SecretStr | None = None
    # Where browsers reach the gateway.
    app_url: Annotated[str, AfterValidator(_guarded_url)]
    # Beside "openid".
    scopes: tuple[str, ...] = ("profile", "email")
    title: Annotated[str, Field(min_length=1)] = "SSO"
    rules: Annotated[tuple[OidcRule, ...], Field(min_length=1)]


_Days = Annotated[int, Field(ge=1, le=36_500)]


class RetentionSettings(Section):
    """What has no number here is kept for ever."""

    task_days: _Days | None = None
    notification_days: _Days | None = None
    audit_days: _Days | None = None


class LogSettings(Section):
    level: Literal["debug", "info", "warning", "error"] = "info"
    format: Literal["json", "text"] = "json"


class MonitorSettings(Section):
    listen: Annotated[str, AfterValidator(host_and_port)] | None = None


class TracingSettings(Section):
    # Of a collector that takes OTLP over gRPC.
    url: HttpUrl
    sample_ratio: Annotated[float, Field(ge=0, le=1)] = 1


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="DATADOWNLOAD_", env_nested_delimiter="__", extra="forbid", frozen=True
    )

    # Signs the tokens between services, and download links.
    secret: Annotated[SecretStr, Field(min_length=32)] | None = None
    postgres_url: SecretStr | None = None
    mongodb_url: SecretStr | None = None
    redis_url: SecretStr | None = None
    s3: S3Settings | None = None
    grpc: GrpcSettings = GrpcSettings()
    gateway: GatewaySettings = GatewaySettings()
    # The source of sites, and the first choice for each kind. Not needed if there is only one.
    source: str = "default"
    # Each type of source checks its own table, with `section`.
    sources: dict[str, dict[str, Any]] = Field(default={}, repr=False)
    sites: SiteFileSettings | None = None
    kinds: dict[str, KindSettings] = {}
    work: WorkSettings = WorkSettings()
    tasks: TaskSettings = TaskSettings()
    schedules: ScheduleSettings = ScheduleSettings()
    webhooks: WebhookSettings = WebhookSettings()
    documents: DocumentSettings = DocumentSettings()
    packages: PackageSettings = PackageSettings()
    mqtt: MqttSettings = MqttSettings()
    telemetry: TelemetrySettings = TelemetrySettings()
    exports: ExportSettings = ExportSettings()
    geo: GeoSettings = GeoSettings()
    accounts: AccountSettings = AccountSettings()
    oidc: OidcSettings | None = None
    retention: RetentionSettings = RetentionSettings()
    log: LogSettings = LogSettings()
    monitor: MonitorSettings = MonitorSettings()
    tracing: TracingSettings | None = None

    _folder: Path = PrivateAttr(default_factory=lambda: _config_folder.get())

    def section(self, model: type[M], values: Mapping[str, Any], key: str) -> M:
        """Check a table whose form only its reader knows."""
        with _reading_in(self._folder, f"{key}."):
            return model.model_validate(values)

    def has_data(self) -> bool:
        """Whether there is anything to serve: a source, a broker or geodatabases."""
        return bool(self.sources or self.mqtt.url or self.geo.folder)

    def download_origin(self) -> str | None:
        """Where browsers fetch packages from, if not from the gateway."""
        if url := self.gateway.download_origin:
            return f"{url.scheme}://{url.host}:{url.port}"
        if self.s3 and self.packages.presigned_links:
            return self.s3.origin(self.s3.public_url or self.s3.url, self.s3.bucket)
        return None

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        secret_files = NestedSecretsSettingsSource(
            file_secret_settings,
            secrets_dir=os.environ.get("DATADOWNLOAD_SECRETS_DIR") or None,
            secrets_dir_missing="error",
        )
        return env_settings, secret_files, init_settings


def load_settings(
    config_file: Path | None = None, *, source_url: str | None = None, source_name: str = "default"
) -> Settings:
    """Read the file, if there is one. Variables override it.

    `source_url` comes from the command line, and makes its source the main one.
    """
    values: dict[str, Any] = {}
    try:
        if config_file:
            values = tomllib.loads(config_file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise StartupError(f"cannot read {config_file}: {error}") from None
    with _reading_in(config_file.absolute().parent if config_file else Path()):
        settings = Settings(**values)
    if source_url is None:
        return settings
    try:
        HttpUrl(source_url)
    except ValidationError:
        raise StartupError("--source-url must be an http:// or https:// URL") from None
    sources = {source_name: {**settings.sources.get(source_name, {}), "url": source_url}}
    return settings.model_copy(
        update={"source": source_name, "sources": settings.sources | sources}
    )


@contextmanager
def _reading_in(folder: Path, prefix: str = "") -> Iterator[None]:
    token = _config_folder.set(folder)
    try:
        yield
    except ValidationError as error:
        problems = (prefix + problem for problem in setting_problems(error))
        raise StartupError(f"bad setting {'; '.join(problems).replace('.: ', ': ')}") from None
    except SettingsError as error:
        raise StartupError(f"bad setting: {error}") from None
    finally:
        _config_folder.reset(token)


def setting_problems(error: ValidationError) -> Iterator[str]:
    """Only the key and the rule, since the value may be a secret."""
    for problem in error.errors():
        rule = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            rule = "there is no such setting"
        yield f"{'.'.join(map(str, problem['loc']))}: {rule}"


def required(value: SecretStr | None, key: str) -> str:
    if value is None:
        raise StartupError(f"the setting {key} (DATADOWNLOAD_{key.upper()}) is missing")
    return value.get_secret_value()
