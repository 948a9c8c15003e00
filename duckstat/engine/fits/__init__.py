"""Stored fits as arguments: recognising, checking and applying them."""
