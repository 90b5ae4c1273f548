"""Accept the certificates that kubectl accepts."""

import ssl
from typing import Any

import urllib3
from kubernetes.client.configuration import Configuration


def accept_old_authorities(manager: urllib3.PoolManager, configuration: Configuration) -> None:
    """From Python 3.13 on, urllib3 refuses older EKS and MicroK8s CAs for their extensions.

    The chain and the host name are still checked.
    """
    pool = manager.connection_from_url(configuration.host)
    usual: Any = pool.ConnectionCls

    class Connection(usual):  # type: ignore[misc]
        def connect(self) -> None:
            # One each: urllib3 loads our certificate into it, which may have been renewed.
            self.ssl_context = _context(configuration)
            super().connect()

    pool.ConnectionCls = Connection


def _context(configuration: Configuration) -> ssl.SSLContext:
    check = ssl.CERT_REQUIRED if configuration.verify_ssl else ssl.CERT_NONE
    context = urllib3.util.create_urllib3_context(cert_reqs=check)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not (configuration.ssl_ca_cert or configuration.ca_cert_data):
        context.load_default_certs()
    return context
