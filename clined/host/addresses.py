"""Network addresses."""


def is_loopback(host: str) -> bool:
    """By its form alone: a name that merely resolves to this machine does not count."""
    import ipaddress

    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
