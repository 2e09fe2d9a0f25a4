"""Which addresses a webhook may reach."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from stockade.model.errors import InvalidSettings

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# Some versions of Python call parts of the first global. The second is Azure's host agent.
_ALSO_PRIVATE = (IPv4Network("192.0.0.0/24"), IPv4Network("168.63.129.16/32"))


class Reach:
    """The public internet, and the networks that the operator adds."""

    def __init__(self, networks: Iterable[str]) -> None:
        try:
            self._allowed = [ip_network(network, strict=False) for network in networks]
        except ValueError as error:
            raise InvalidSettings(f"webhook_networks: {error}. Write each as 10.0.0.0/8 or 127.0.0.1") from None

    def allows(self, text: str) -> bool:
        address = ip_address(text)
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        return _is_public(address) or any(address in network for network in self._allowed)


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast and not any(address in net for net in _ALSO_PRIVATE)
    if carried := IPv4Address(address.packed[-4:]) if address in _NAT64 else address.sixtofour:
        return _is_public(carried)
    return address.is_global and address in _GLOBAL_UNICAST
