"""Every Python process of an example loads this, and can then use only the loopback ports in EXAMPLE_PORTS."""

import os
import sys

PORTS = {int(port) for port in os.environ["EXAMPLE_PORTS"].split()}


def _refuse_other_addresses(event, arguments):
    if event in ("socket.connect", "socket.sendto"):
        address = arguments[1]
        is_own = address[0] == "127.0.0.1" and address[1] in PORTS
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        address = arguments[0]
        is_own = address == "127.0.0.1"
    else:
        return
    if not is_own:
        raise PermissionError(f"{address} is not one of the test's own addresses")


sys.addaudithook(_refuse_other_addresses)
