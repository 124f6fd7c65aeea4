"""Jobs whose memory is known in advance. None imports distmem.

A job imports PyTorch or JAX only if its name says so, and is of bounded size without a limit.
"""
