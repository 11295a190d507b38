"""`hk.load`."""

from os import PathLike

from hyperkernels.networks.files.archive import open_archive
from hyperkernels.networks.files.models import build
from hyperkernels.networks.files.records import Reader, Record, flag
from hyperkernels.networks.network import Network
from hyperkernels.networks.neuron import Neuron


def load(path: str | PathLike[str]) -> Network:
    """The network that `save` wrote.

    Raises:
        ModelFileError: If the file is truncated or damaged, foreign, or from a newer version.
    """
    with open_archive(path) as archive:
        net: Network = build(archive, archive.version, _network)
    return net


def _network(reader: Reader, record: Record) -> Network:
    return (Neuron if flag(record, "neuron") else Network).from_record(reader, record)
