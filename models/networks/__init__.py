"""The closed registry of architectures. A model file can name one of these, and nothing else."""

from .autoencoder import AutoencoderNetwork
from .base import Network
from .pairs import PairsNetwork
from .svarm import SVarMNetwork
from .varigrad import VariGradNetwork

NETWORKS: dict[str, type[Network]] = {
    network.name: network for network in (SVarMNetwork, VariGradNetwork, AutoencoderNetwork, PairsNetwork)
}
