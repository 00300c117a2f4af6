"""Encrypt the event logs, which hold samples of rows and outlive a killed audit.

The key is only in the memory and environment of the audit's processes.
"""

import os
import re
from functools import lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

KEY_VARIABLE = "HELDOUT_LOG_KEY"
_NONCE_BYTES = 12


@lru_cache(maxsize=1)
def _create_cipher(key: str) -> AESGCM:
    return AESGCM(bytes.fromhex(key))


class LogCipher:
    def __init__(self) -> None:
        inherited_key = os.environ.get(KEY_VARIABLE, "")
        self.key = inherited_key if re.fullmatch("[0-9a-f]{64}", inherited_key) else os.urandom(32).hex()

    def encrypt(self, data: memoryview) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + _create_cipher(self.key).encrypt(nonce, data, None)

    def decrypt(self, message: bytes) -> bytes | None:
        """Return None if `message` was encrypted with another key."""
        try:
            return _create_cipher(self.key).decrypt(
                message[:_NONCE_BYTES], memoryview(message)[_NONCE_BYTES:], None
            )
        except InvalidTag:
            return None


CIPHER = LogCipher()
