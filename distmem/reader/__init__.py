"""Reads another process's memory. It never stops that process, writes to it or runs code in it.

Any read may be torn, so every pointer is checked, every length is capped, and every loop ends.
"""
