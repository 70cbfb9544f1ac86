"""Helpers that every other package uses: argument checks, arrays, labels and images."""
