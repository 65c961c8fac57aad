"""The passwords of extracts, and how they are stored."""

import hmac
import secrets

from Crypto.Cipher import AES

# Without the characters that are mistaken for one another: 93 bits in all.
_ALPHABET = "ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz23456789"
_LENGTH = 16
_NONCE, _TAG = 12, 16


def new_password() -> str:
    return "".join(secrets.choice(_ALPHABET) for _ in range(_LENGTH))


class OtherSecret(Exception):
    pass


class PasswordSafe:
    """AES-GCM under a key from the signing secret. What is sealed opens only for its own job."""

    def __init__(self, secret: str) -> None:
        self._key = hmac.digest(secret.encode(), b"extract passwords", "sha256")

    def seal(self, password: str, job_id: str) -> bytes:
        nonce = secrets.token_bytes(_NONCE)
        cipher = AES.new(self._key, AES.MODE_GCM, nonce=nonce)
        cipher.update(job_id.encode())
        return nonce + b"".join(cipher.encrypt_and_digest(password.encode()))

    def open(self, sealed: bytes, job_id: str) -> str:
        cipher = AES.new(self._key, AES.MODE_GCM, nonce=sealed[:_NONCE])
        cipher.update(job_id.encode())
        try:
            return cipher.decrypt_and_verify(sealed[_NONCE:-_TAG], sealed[-_TAG:]).decode()
        except ValueError:
            raise OtherSecret(
                "the setting `secret` has been changed since this extract was made, so its "
                "password is lost; make the extract again"
            ) from None
