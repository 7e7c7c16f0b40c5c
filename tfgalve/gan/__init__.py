"""The one WGAN-GP, which GALVE and GWIN share."""

from tfgalve.gan.networks import build_critic, build_dcgan_generator
from tfgalve.gan.wgan import WGANGP

__all__ = ["WGANGP", "build_critic", "build_dcgan_generator"]
