"""Readers of single images and volumes: TIFF, other raster formats, .npy and text."""

from .reader import ImageFiles, open_images, read_image

__all__ = ["ImageFiles", "open_images", "read_image"]
