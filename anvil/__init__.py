"""Makes frames: video, motion, networks, precisions and devices. It knows nothing of scores."""

import time

IMPORTED_AT = time.time()  # see Note [Edited while running]
