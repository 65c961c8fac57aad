"""The encryption of one ZIP member: AES-256, in WinZip's AE-2 scheme."""

import hashlib
import hmac
import secrets

from Crypto.Cipher import AES
from Crypto.Util import Counter

_SALT, _KEY, _CHECK, _TAG = 16, 32, 2, 10
# The scheme fixes this, so the strength has to come from the password.
_ITERATIONS = 1000

OVERHEAD = _SALT + _CHECK + _TAG


class MemberCipher:
    """A member's data is `header`, then all that `encrypt` returns, then `trailer()`."""

    def __init__(self, password: str) -> None:
        salt = secrets.token_bytes(_SALT)
        keys = hashlib.pbkdf2_hmac("sha1", password.encode(), salt, _ITERATIONS, 2 * _KEY + _CHECK)
        self.header = salt + keys[-_CHECK:]
        counter = Counter.new(128, initial_value=1, little_endian=True)
        self._cipher = AES.new(keys[:_KEY], AES.MODE_CTR, counter=counter)
        self._mac = hmac.new(keys[_KEY : 2 * _KEY], digestmod="sha1")

    def encrypt(self, data: bytes) -> bytes:
        encrypted = self._cipher.encrypt(data)
        self._mac.update(encrypted)
        return encrypted

    def trailer(self) -> bytes:
        return self._mac.digest()[:_TAG]
