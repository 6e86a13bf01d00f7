"""A fifth of a short trial would go on collecting garbage while torch is imported, and on the way out."""

import atexit
import gc

gc.set_threshold(200_000)
atexit.register(gc.freeze)
