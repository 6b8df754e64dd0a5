"""Clouds in files and in messages."""
