"""TLS credentials for gRPC, from the files that the settings name."""

import ssl
from pathlib import Path

import grpc

from datadownload_services.runtime.settings import StartupError, TlsSettings


def server_credentials(tls: TlsSettings | None) -> grpc.ServerCredentials | None:
    if tls is None:
        return None
    ca, key, certificate = _read(tls)
    if key is None or certificate is None:
        raise StartupError("a server with TLS needs the settings tls.cert_file and tls.key_file")
    return grpc.ssl_server_credentials([(key, certificate)], ca if tls.mutual else None, tls.mutual)


def channel_credentials(tls: TlsSettings | None) -> grpc.ChannelCredentials | None:
    return grpc.ssl_channel_credentials(*_read(tls)) if tls else None


def _read(tls: TlsSettings) -> list[bytes | None]:
    files = (tls.ca_file, tls.key_file, tls.cert_file)
    try:
        contents = [file.read_bytes() if file else None for file in files]
    except OSError as error:
        raise StartupError(f"cannot read {error.filename}: {error.strerror}") from None
    _check(*files)
    return contents


def _check(ca_file: Path | None, key_file: Path | None, cert_file: Path | None) -> None:
    """gRPC would report a bad file as a port in use, or as a peer that cannot be reached."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if ca_file:
            context.load_verify_locations(ca_file)
    except ssl.SSLError:
        raise StartupError(f"{ca_file} holds no PEM certificate") from None
    try:
        if cert_file:
            context.load_cert_chain(cert_file, key_file, password="")
    except ssl.SSLError:
        raise StartupError(
            f"{cert_file} and {key_file} must be a PEM certificate and its unencrypted key"
        ) from None
