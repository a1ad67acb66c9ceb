"""The certificate authority that the world's origins are signed by."""

import ipaddress
import ssl
import tempfile
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Literal, Sequence

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

Flaw = Literal["expired", "not_yet_valid", "wrong_name", "self_signed", "unknown_ca"]

PEM = serialization.Encoding.PEM
# Days from now to the start and the end of a certificate's life.
VALID = (-1, 7)
LIFETIMES: dict[Flaw | None, tuple[int, int]] = {"expired": (-7, -1), "not_yet_valid": (1, 7)}


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _draft(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, days: tuple[int, int]
) -> x509.CertificateBuilder:
    now = datetime.now(timezone.utc)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now + timedelta(days=days[0]))
        .not_valid_after(now + timedelta(days=days[1]))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
    )


def _sign(
    draft: x509.CertificateBuilder, issuer: x509.Name, key: ec.EllipticCurvePrivateKey
) -> bytes:
    identifier = x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key())
    draft = draft.issuer_name(issuer).add_extension(identifier, False)
    return draft.sign(key, hashes.SHA256()).public_bytes(PEM)


class Authority:
    def __init__(self, name: str = "keyweir lab CA") -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _subject(name)
        signs_certificates = x509.KeyUsage(
            digital_signature=False,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            key_cert_sign=True,
            crl_sign=True,
            encipher_only=False,
            decipher_only=False,
        )
        draft = (
            _draft(self._name, self._key, VALID)
            .add_extension(x509.BasicConstraints(ca=True, path_length=None), True)
            .add_extension(signs_certificates, True)
        )
        self.pem = _sign(draft, self._name, self._key)

    def issue(self, names: Sequence[str], flaw: Flaw | None = None, client: bool = False) -> bytes:
        """A server's or a client's certificate and then its key, as PEM."""
        if flaw == "unknown_ca":
            return Authority("another CA").issue(names)
        if flaw == "wrong_name":
            return self.issue(["wrong-name.test"])

        key = ec.generate_private_key(ec.SECP256R1())
        subject = _subject("keyweir lab origin")
        usage = ExtendedKeyUsageOID.CLIENT_AUTH if client else ExtendedKeyUsageOID.SERVER_AUTH
        draft = (
            _draft(subject, key, LIFETIMES.get(flaw, VALID))
            .add_extension(x509.SubjectAlternativeName(map(_alternative_name, names)), False)
            .add_extension(x509.ExtendedKeyUsage([usage]), False)
        )
        issuer = (subject, key) if flaw == "self_signed" else (self._name, self._key)
        return _sign(draft, *issuer) + key.private_bytes(
            PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )

    def server_context(self, names: Sequence[str], flaw: Flaw | None = None) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(self.issue(names, flaw))
            context.load_cert_chain(file.name)
        return context
