"""Gathers the evidence: samples from /proc, readings and snapshots from the reader."""
